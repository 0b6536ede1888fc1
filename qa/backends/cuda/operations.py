"""The operations of `qa.kernels` that have a CUDA implementation."""

from qa.backends.cuda.additive import additive_scores
from qa.backends.cuda.convolution import convolve, convolve_and_pool
from qa.backends.cuda.pointwise import join_products, narrow_linear
from qa.backends.cuda.recurrence import run_recurrence
from qa.backends.cuda.reductions import count_occurrences, max_pool

__all__ = [
    "additive_scores",
    "convolve",
    "convolve_and_pool",
    "count_occurrences",
    "join_products",
    "max_pool",
    "narrow_linear",
    "run_recurrence",
]
