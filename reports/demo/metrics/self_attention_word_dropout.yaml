f1: 83.53
em: 81.63
dev_f1: 85.42
dev_em: 83.75
data: synthetic data
