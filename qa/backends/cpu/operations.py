"""The operations of `qa.kernels` that have a CPU kernel."""

from qa.backends.cpu.additive import additive_scores
from qa.backends.cpu.characters import convolve_and_pool
from qa.backends.cpu.dropout import dropout, lookup
from qa.backends.cpu.linear import bmm, linear, pool
from qa.backends.cpu.pointwise import join_products, narrow_linear
from qa.backends.cpu.recurrence import run_recurrence

__all__ = [
    "additive_scores",
    "bmm",
    "convolve_and_pool",
    "dropout",
    "join_products",
    "linear",
    "lookup",
    "narrow_linear",
    "pool",
    "run_recurrence",
]
