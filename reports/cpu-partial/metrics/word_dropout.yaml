f1: 56.93
em: 55.1
dev_f1: 57.7
dev_em: 56.18
data: not the official train file
