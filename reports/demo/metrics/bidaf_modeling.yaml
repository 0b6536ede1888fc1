f1: 84.98
em: 81.9
dev_f1: 85.58
dev_em: 82.38
data: synthetic data
