f1: 65.91
em: 63.85
dev_f1: 65.83
dev_em: 63.85
data: not the official train file
