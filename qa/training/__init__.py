"""The training loop, optimizers and EMA, checkpoints and the run record. No spaCy and no DVC."""
