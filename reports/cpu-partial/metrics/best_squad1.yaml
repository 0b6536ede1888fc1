f1: 81.9
em: 73.48
dev_f1: 76.05
dev_em: 65.12
data: not the official train file
