f1: 57.05
em: 55.31
dev_f1: 58.87
dev_em: 57.49
data: not the official train file
