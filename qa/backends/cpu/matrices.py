"""The two large matrix products: tokens by a weight, and a sum over tokens such as that weight's gradient.

On x86 these run on `tile`. Against PyTorch's, that is twice as fast in float32 on AMD, a fifth faster for
bfloat16 weight gradients, and compiles nothing when the number of tokens changes. PyTorch keeps the
products that are tiny, and processors with matrix units of their own.
"""

import numpy as np
import torch
import torch.nn.functional as F
from numba import prange
from torch import Tensor

from qa.backends.cpu.jit import Array, helper, inlined, kernel, to_flat_array, to_strided_array
from qa.backends.cpu.product import count_panels, get_panel_range, pack, pad_to_lanes
from qa.backends.cpu.simd import FEATURES, LANES, load, prefetch, store, store_words
from qa.backends.cpu.simd_math import allocate_aligned
from qa.backends.cpu.tile import TILE_ROWS, TILE_VECTORS, tile

_USE_TILES = "+avx2" in FEATURES and "+amx-bf16" not in FEATURES
_MIN_MULTIPLICATIONS = 2**20
_ROWS = 64  # tokens that share one pass over the weights
_STEPS = 128  # words along the tokens that a weight gradient packs at a time


def is_worth_tiling(left: torch.Size, width: int) -> bool:
    return _USE_TILES and left[-2] >= TILE_ROWS and left.numel() * width >= _MIN_MULTIPLICATIONS


def matmul(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x [T, K] · weight [K, N] + float32 bias, or a batch of such. `weight` is copied, so let it be the smaller."""
    batch, tokens, (depth, width) = x.shape[:-2].numel(), x.shape[-2], weight.shape[-2:]
    if not is_worth_tiling(x.shape, width):
        return x @ weight if bias is None else torch.addmm(bias.to(x.dtype), x, weight)
    if depth * x.itemsize % 4:  # rows must be whole words; `pack` pads the weight to match
        x, depth = F.pad(x, (0, 1)), depth + 1
    out = x.new_empty(*x.shape[:-1], width)
    bias = torch.zeros(width) if bias is None else bias
    _multiply_matrices(
        to_flat_array(x.contiguous()),
        to_flat_array(pack(weight)),
        to_flat_array(bias),
        to_flat_array(out),
        batch,
        tokens,
        depth,
        width,
    )
    return out


def outer(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ·b for a [T, M] and b [T, N], each contiguous within a row, or for contiguous batches of such."""
    batch, tokens, height, width = a.shape[:-2].numel(), a.shape[-2], a.shape[-1], b.shape[-1]
    if not is_worth_tiling(a.shape, width):
        return a.mT @ b
    batched = a.dim() == 3
    count = batch if batched else min(torch.get_num_threads(), -(-tokens // (2 * _STEPS)))
    parts = torch.empty(count, height + -height % LANES, width + -width % LANES)
    a, b = a.flatten(0, -2), b.flatten(0, -2)
    _sum_outer_products(
        to_strided_array(a),
        to_strided_array(b),
        to_flat_array(parts),
        count,
        len(a),
        height,
        a.stride(0),
        width,
        b.stride(0),
    )
    return parts[:, :height, :width] if batched else parts[:, :height, :width].sum(0)


@helper
def _multiply_block(
    x: Array, packed: Array, bias: Array, out: Array, first: int, shape: tuple[int, int, int, int]
) -> None:
    matrix_index, tokens, depth, width = shape
    last = (matrix_index + 1) * tokens
    sums, steps = allocate_aligned(TILE_ROWS * TILE_VECTORS * LANES, bias), depth * x.itemsize // 4
    for panel in range(count_panels(width)):
        column, vectors = get_panel_range(panel, width)
        right = (
            matrix_index * pad_to_lanes(depth) * x.itemsize // 4 * pad_to_lanes(width) + column * LANES,
            pad_to_lanes(width),
            LANES,
        )
        for requested_row in range(first, min(first + _ROWS, last), TILE_ROWS):
            row = min(requested_row, last - TILE_ROWS)  # the last tile overlaps its neighbour
            for r in range(TILE_ROWS):
                for v in range(vectors):
                    prefetch(out, (row + r) * width + (column + v) * LANES)
            tile(sums, x, packed, ((0, vectors * LANES, LANES), (row * steps, steps, 1), right), steps, vectors, False)
            for v in range(vectors):
                j = (column + v) * LANES
                for r in range(requested_row - row, TILE_ROWS):
                    values = load(sums, (r * vectors + v) * LANES, LANES) + load(bias, j, width - j)
                    store(out, (row + r) * width + j, width - j, values)


@kernel
def _multiply_matrices(
    x: Array, packed: Array, bias: Array, out: Array, batch: int, tokens: int, depth: int, width: int
) -> None:
    blocks = -(-tokens // _ROWS)
    for task in prange(batch * blocks):
        matrix_index, block = divmod(np.intp(task), blocks)
        _multiply_block(
            x, packed, bias, out, matrix_index * tokens + block * _ROWS, (matrix_index, tokens, depth, width)
        )


@inlined
def _pack_columns(packed: Array, values: Array, first: int, count: int, width: int, stride: int) -> None:
    """Rows first..first + count become [vectors, _STEPS, LANES] words."""
    per_word = 4 // values.itemsize
    for step in range(-(-count // per_word)):
        row = (first + step * per_word) * stride
        second = (step + 1) * per_word <= count
        for j in range(0, width, LANES):
            prefetch(values, row + j + 4 * stride)
            prefetch(values, row + j + 5 * stride)
            low = load(values, row + j, width - j)
            high = load(values, row + stride + j, width - j if second and per_word == 2 else 0)
            store_words(packed, j * (_STEPS + 1) + step * LANES, low, high)


@helper
def _sum_outer_products_part(
    a: Array, b: Array, out: Array, first: int, last: int, shape: tuple[int, int, int, int]
) -> None:
    height, a_stride, width, b_stride = shape
    per_word, stride, block = (4 // a.itemsize, pad_to_lanes(width), (_STEPS + 1) * LANES)  # + 1: no cache-set clashes
    left = allocate_aligned(pad_to_lanes(height) * (_STEPS + 1) * per_word, a)
    right = allocate_aligned(stride * (_STEPS + 1) * per_word, a)
    for start in range(first, last, _STEPS * per_word):
        count = min(_STEPS * per_word, last - start)
        _pack_columns(left, a, start, count, height, a_stride)
        _pack_columns(right, b, start, count, width, b_stride)
        for panel in range(count_panels(width)):
            column, vectors = get_panel_range(panel, width)
            for row in range(0, height, TILE_ROWS):
                own = row // LANES * block + row % LANES, 1, LANES
                layouts = (row * stride + column * LANES, stride, LANES), own, (column * block, LANES, block)
                tile(out, left, right, layouts, -(-count // per_word), vectors, start > first)


@kernel
def _sum_outer_products(
    a: Array, b: Array, out: Array, parts: int, tokens: int, height: int, a_stride: int, width: int, b_stride: int
) -> None:
    for part in prange(parts):
        first, last = np.intp(part) * tokens // parts, (np.intp(part) + 1) * tokens // parts
        own = out[np.intp(part) * pad_to_lanes(height) * pad_to_lanes(width) :]
        _sum_outer_products_part(a, b, own, first, last, (height, a_stride, width, b_stride))
