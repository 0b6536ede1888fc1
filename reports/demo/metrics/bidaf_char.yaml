f1: 99.76
em: 99.72
dev_f1: 100.0
dev_em: 100.0
data: synthetic data
