f1: 95.66
em: 95.44
dev_f1: 96.15
dev_em: 95.91
data: synthetic data
