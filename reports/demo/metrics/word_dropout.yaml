f1: 82.64
em: 80.91
dev_f1: 84.45
dev_em: 83.1
data: synthetic data
