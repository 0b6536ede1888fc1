f1: 57.61
em: 55.68
dev_f1: 59.34
dev_em: 57.54
data: not the official train file
