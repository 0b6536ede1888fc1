f1: 56.53
em: 54.92
dev_f1: 58.22
dev_em: 56.85
data: not the official train file
