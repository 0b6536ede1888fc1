f1: 83.7
em: 82.79
dev_f1: 85.63
dev_em: 84.87
data: synthetic data
