f1: 100.0
em: 100.0
dev_f1: 99.91
dev_em: 99.91
data: synthetic data
