f1: 53.52
em: 42.74
dev_f1: 46.42
dev_em: 35.65
data: not the official train file
