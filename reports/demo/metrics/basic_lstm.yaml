f1: 83.46
em: 81.09
dev_f1: 83.46
dev_em: 81.13
data: synthetic data
