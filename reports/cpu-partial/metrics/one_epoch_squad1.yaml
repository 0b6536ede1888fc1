f1: 76.79
em: 67.06
dev_f1: 70.19
dev_em: 58.06
data: not the official train file
