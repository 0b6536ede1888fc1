f1: 82.7
em: 80.2
dev_f1: 83.09
dev_em: 81.13
data: synthetic data
