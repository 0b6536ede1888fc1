f1: 72.77
em: 62.21
dev_f1: 65.47
dev_em: 53.02
data: not the official train file
