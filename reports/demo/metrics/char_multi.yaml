f1: 94.2
em: 93.09
data: synthetic data
