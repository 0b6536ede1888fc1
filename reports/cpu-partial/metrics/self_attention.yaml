f1: 56.63
em: 55.24
dev_f1: 57.75
dev_em: 56.45
data: not the official train file
