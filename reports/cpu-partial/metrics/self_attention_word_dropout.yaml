f1: 56.14
em: 54.77
dev_f1: 57.48
dev_em: 56.15
data: not the official train file
