f1: 35.06
em: 26.44
dev_f1: 30.65
dev_em: 22.76
data: not the official train file
