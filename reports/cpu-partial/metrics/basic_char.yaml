f1: 35.79
em: 27.41
dev_f1: 30.57
dev_em: 22.9
data: not the official train file
