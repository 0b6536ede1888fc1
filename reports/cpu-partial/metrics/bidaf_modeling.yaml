f1: 71.74
em: 61.2
dev_f1: 64.42
dev_em: 51.81
data: not the official train file
