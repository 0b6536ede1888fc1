f1: 99.42
em: 99.42
dev_f1: 98.89
dev_em: 98.89
data: synthetic data
