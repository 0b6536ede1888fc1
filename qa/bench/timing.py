"""Timing training steps on a sample of an epoch's batches. It needs no spaCy."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from qa.training.loop import LOG_INTERVAL_STEPS
from qa.training.trainer import Trainer


def sample_batches(batches: Sequence[np.ndarray], count: int) -> list[np.ndarray]:
    """Return `count` batches at evenly spaced quantiles of padded size, so that a few represent the epoch."""
    ranked = sorted(batches, key=lambda batch: len(batch) * batch["passage_length"].max())
    sample = [ranked[int((index + 0.5) * len(ranked) / count)] for index in range(count)]
    return [sample[index] for index in np.random.default_rng(0).permutation(count)]


def time_steps(trainer: Trainer, batches: Sequence[np.ndarray]) -> float:
    """Return the seconds that `batches` take, waiting for the device as often as the training loop does."""
    start_time = time.perf_counter()
    for start in range(0, len(batches), LOG_INTERVAL_STEPS):
        loss_sum = torch.stack([trainer.step(batch) for batch in batches[start : start + LOG_INTERVAL_STEPS]]).sum()
        trainer.context.synchronize()
        loss_sum.item()
    return time.perf_counter() - start_time
