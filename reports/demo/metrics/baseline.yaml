f1: 84.48
em: 82.78
dev_f1: 85.33
dev_em: 83.57
data: synthetic data
