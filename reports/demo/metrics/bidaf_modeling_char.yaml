f1: 100.0
em: 100.0
dev_f1: 100.0
dev_em: 100.0
data: synthetic data
