f1: 83.69
em: 83.02
dev_f1: 86.12
dev_em: 85.24
data: synthetic data
