f1: 36.7
em: 28.11
dev_f1: 32.75
dev_em: 24.29
data: not the official train file
