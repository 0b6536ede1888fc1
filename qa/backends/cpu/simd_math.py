"""Elementary functions on vectors, good to float32 rounding. NaN goes in, NaN comes out."""

import math

import numpy as np

from qa.backends.cpu.jit import Array, helper, inlined
from qa.backends.cpu.simd import LANES, Vector, if_less, load, power_of_two, rint, store

_LN2 = math.log(2)
_TAYLOR = tuple(_LN2**power / math.factorial(power) for power in range(7))
# A minimax fit of tanh(x) / x on [0, 8] by a ratio of quartics in x², each with a constant term of 1.
_TANH_NUMERATOR = (0.1344679487, 0.003574312786, 2.193911528e-05, 1.529244816e-08)
_TANH_DENOMINATOR = (0.4678012418, 0.02617480177, 0.0003415717723, 8.547689236e-07)


@inlined
def exp(x: Vector) -> Vector:
    """eˣ = 2ⁿ · 2ᶠ with an integer n and |f| ≤ ½. It saturates at 2^±60, so a product of two stays finite."""
    y = x * (1 / _LN2)
    y = if_less(y, -60, -60, if_less(60, y, 60, y))
    n = rint(y)
    f = y - n
    c = _TAYLOR
    return (c[0] + f * (c[1] + f * (c[2] + f * (c[3] + f * (c[4] + f * (c[5] + f * c[6])))))) * power_of_two(n)


@inlined
def tanh(x: Vector) -> Vector:
    x = if_less(x, -8, -8, if_less(8, x, 8, x))
    s, p, q = x * x, _TANH_NUMERATOR, _TANH_DENOMINATOR
    s2 = s * s  # Estrin's scheme: a short chain matters more here than a small count
    numerator = (1 + s * p[0]) + s2 * (p[1] + s * p[2] + s2 * p[3])
    denominator = (1 + s * q[0]) + s2 * (q[1] + s * q[2] + s2 * q[3])
    return x * numerator / denominator


@inlined
def sigmoid(x: Vector) -> Vector:
    return 0.5 + 0.5 * tanh(0.5 * x)


@inlined
def accumulate(array: Array, index: int, count: int, vector: Vector) -> None:
    store(array, index, count, load(array, index, count) + vector)


@inlined
def clear(array: Array, index: int, count: int) -> None:
    for i in range(0, count, LANES):
        store(array, index + i, count - i, 0)


@helper
def allocate_aligned(size: int, like: Array) -> Array:
    block = np.empty(size + 64, like.dtype)
    return block[-np.intp(block.ctypes.data) % 64 // block.itemsize :]


@helper
def allocate_aligned_zeros(size: int, like: Array) -> Array:
    block = allocate_aligned(size, like)
    block[:] = 0
    return block
