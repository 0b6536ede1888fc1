f1: 84.72
em: 84.3
dev_f1: 87.21
dev_em: 87.07
data: synthetic data
