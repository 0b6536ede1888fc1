f1: 83.14
em: 82.21
dev_f1: 84.54
dev_em: 83.84
data: synthetic data
