f1: 72.73
em: 62.23
dev_f1: 64.86
dev_em: 52.32
data: not the official train file
