f1: 57.8
em: 56.1
dev_f1: 59.07
dev_em: 57.64
data: not the official train file
