f1: 58.5
em: 56.62
dev_f1: 59.65
dev_em: 57.92
data: not the official train file
