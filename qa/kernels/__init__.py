"""Tensor operations with a fast implementation per device. Nothing here knows about question answering.

Each operation is defined in plain PyTorch in this package, and `dispatch` selects a back end's kernel in its place.
Activations are float32 or bfloat16; parameters, sums and recurrent states are always float32.
"""

from qa.kernels.dispatch import use_reference_backend
from qa.kernels.operations import (
    additive_scores,
    bmm,
    convolve,
    convolve_and_pool,
    count_occurrences,
    dropout,
    join_products,
    linear,
    lookup,
    max_pool,
    narrow_linear,
    pool,
)
from qa.kernels.recurrence import bidirectional_rnn

__all__ = [
    "additive_scores",
    "bidirectional_rnn",
    "bmm",
    "convolve",
    "convolve_and_pool",
    "count_occurrences",
    "dropout",
    "join_products",
    "linear",
    "lookup",
    "max_pool",
    "narrow_linear",
    "pool",
    "use_reference_backend",
]
