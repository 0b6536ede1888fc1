f1: 58.47
em: 56.55
dev_f1: 59.41
dev_em: 57.92
data: not the official train file
