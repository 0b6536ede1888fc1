f1: 51.29
em: 40.57
dev_f1: 44.44
dev_em: 34.04
data: not the official train file
