f1: 99.72
em: 99.72
dev_f1: 99.71
dev_em: 99.71
data: synthetic data
