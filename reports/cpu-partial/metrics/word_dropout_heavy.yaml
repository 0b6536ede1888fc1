f1: 55.22
em: 53.77
dev_f1: 56.77
dev_em: 55.38
data: not the official train file
