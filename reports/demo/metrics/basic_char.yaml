f1: 99.42
em: 99.39
dev_f1: 99.67
dev_em: 99.62
data: synthetic data
