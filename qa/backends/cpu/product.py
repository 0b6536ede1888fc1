"""A small matrix product for use inside a kernel, where a library call per time step would dominate."""

import numpy as np
from numba import prange
from torch import Tensor

from qa.backends.cpu.jit import Array, inlined, kernel, to_flat_array, to_strided_array
from qa.backends.cpu.simd import LANES
from qa.backends.cpu.tile import TILE_ROWS, TILE_VECTORS, tile


@inlined
def pad_to_lanes(size: int) -> int:
    """The row stride of `multiply`'s operands and result."""
    return -(-size // LANES) * LANES


def pack(matrices: Tensor) -> Tensor:
    """[..., K, N] → `multiply`'s right-hand layout. bfloat16 interleaves pairs of rows for its dot product."""
    matrices = matrices.reshape(-1, *matrices.shape[-2:])
    count, depth, width = matrices.shape
    packed = matrices.new_empty(count, depth + -depth % LANES, width + -width % LANES)
    _pack(to_strided_array(matrices), to_flat_array(packed), *matrices.shape, *matrices.stride())
    return packed


@kernel
def _pack(source: Array, packed: Array, count: int, depth: int, width: int, gap: int, down: int, across: int) -> None:
    per_word, stride, blocks = 4 // source.itemsize, pad_to_lanes(width), pad_to_lanes(depth) // LANES
    for task in prange(count * blocks):  # a block of rows at a time, so that a transposed source is read in lines
        matrix_index, block = divmod(np.intp(task), blocks)
        own = packed[np.intp(task) * LANES * stride :][: LANES * stride]
        for n in range(len(own)):
            own[n] = 0
        for k in range(min(LANES, depth - block * LANES)):
            first, at = (
                matrix_index * gap + (block * LANES + k) * down,
                k // per_word * stride * per_word + k % per_word,
            )
            for n in range(width):
                own[np.uintp(at + n * per_word)] = source[np.uintp(first + n * across)]


@inlined
def count_panels(width: int) -> int:
    return -(-pad_to_lanes(width) // (LANES * TILE_VECTORS))


@inlined
def get_panel_range(number: int, width: int) -> tuple[int, int]:
    """Its first vector and how many it has. Panels are as even as can be: a narrow one runs slowly."""
    vectors, panels = pad_to_lanes(width) // LANES, count_panels(width)
    first = number * vectors // panels
    return first, (number + 1) * vectors // panels - first


@inlined
def multiply(out: Array, left: Array, packed: Array, matrix_index: int, rows: int, depth: int, width: int) -> None:
    """out [rows, width] = left [rows, depth] · matrix number `which` of `packed`, from inside a kernel.

    `out` is float32. `out` and `left` have `padded` strides, and room for a whole number of TILE_ROWS.
    """
    per_word = 4 // left.itemsize
    stride, left_stride, steps = pad_to_lanes(width), pad_to_lanes(depth) // per_word, -(-depth // per_word)
    for panel in range(count_panels(width)):
        first, vectors = get_panel_range(panel, width)
        right = matrix_index * left_stride * stride + first * LANES, stride, LANES
        for row in range(0, rows, TILE_ROWS):
            layouts = ((row * stride + first * LANES, stride, LANES), (row * left_stride, left_stride, 1), right)
            tile(out, left, packed, layouts, steps, vectors, False)
