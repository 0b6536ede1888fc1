f1: 84.1
em: 83.12
dev_f1: 85.33
dev_em: 84.12
data: synthetic data
