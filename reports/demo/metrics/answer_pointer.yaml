f1: 99.96
em: 99.91
data: synthetic data
