f1: 84.2
em: 82.69
dev_f1: 84.73
dev_em: 83.01
data: synthetic data
