"""Additive attention scores, without the batch × N × N × H tensor.

With A = e^2a and B = e^2b computed once per token, tanh(a + b) = 1 − 2 / (1 + AB), so each of the N²H
terms costs one division. `exp` saturates, so for |a| or |b| above 20 plain PyTorch runs instead.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from qa.backends.cpu.jit import Array, helper, kernel, to_flat_array
from qa.backends.cpu.product import pad_to_lanes
from qa.backends.cpu.simd import LANES, load, splat, store
from qa.backends.cpu.simd_math import accumulate, exp

_MAX_PROJECTION = 20


def additive_scores(queries: Tensor, keys: Tensor, weight: Tensor, lengths: Tensor) -> Tensor:
    if max(float(queries.detach().abs().max()), float(keys.detach().abs().max())) > _MAX_PROJECTION:
        return NotImplemented
    return _Fused.apply(queries.contiguous(), keys.contiguous(), weight, lengths)


@helper
def _compute_exponentials(values: Array, start: int, rows: int, H: int) -> Array:
    out = np.empty((rows, pad_to_lanes(H)), np.float32)
    for row in range(rows):
        for h in range(0, H, LANES):
            store(out, row * pad_to_lanes(H) + h, LANES, exp(2 * load(values, start + row * H + h, H - h)))
    return out


@kernel
def _forward(queries: Array, keys: Array, weight: Array, lengths: Array, scores: Array, N: int) -> None:
    H = len(weight)
    for example in prange(len(lengths)):
        length = lengths[example]
        A = _compute_exponentials(queries, example * N * H, length, H)
        B = _compute_exponentials(keys, example * N * H, length, H).T.copy()  # lanes run over keys
        for t in range(length):
            for j in range(0, length, LANES):
                score = splat(0)
                for h in range(H):
                    score += weight[h] * (1 - 2 / (1 + A[t, h] * load(B, h * length + j, length - j)))
                store(scores, (example * N + t) * N + j, length - j, score)


@kernel
def _backward(
    queries: Array,
    keys: Array,
    weight: Array,
    lengths: Array,
    d_scores: Array,
    d_queries: Array,
    d_keys: Array,
    d_weight: Array,
    N: int,
) -> None:
    H = len(weight)
    for example in prange(len(lengths)):
        length, start = lengths[example], example * N * H
        A, B = _compute_exponentials(queries, start, length, H), _compute_exponentials(keys, start, length, H)
        d_key = np.zeros(length * LANES, np.float32)
        for h in range(0, H, LANES):  # lanes run over the hidden units
            w, d_w = load(weight, h, H - h), splat(0)
            for t in range(length):
                a, d_query, row = load(A, t * pad_to_lanes(H) + h, LANES), splat(0), (example * N + t) * N
                for j in range(length):
                    activation = 1 - 2 / (1 + a * load(B, j * pad_to_lanes(H) + h, LANES))
                    slope = d_scores[row + j] * (1 - activation * activation)
                    d_w += d_scores[row + j] * activation
                    d_query += slope
                    accumulate(d_key, j * LANES, LANES, slope)
                store(d_queries, start + t * H + h, H - h, w * d_query)
            for j in range(length):
                store(d_keys, start + j * H + h, H - h, w * load(d_key, j * LANES, LANES))
                store(d_key, j * LANES, LANES, 0)
            store(d_weight, example * H + h, H - h, d_w)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, weight: Tensor, lengths: Tensor) -> Tensor:
        batch, length, _ = queries.shape
        ctx.save_for_backward(queries, keys, weight, lengths)
        scores = torch.zeros(batch, length, length)
        _forward(*map(to_flat_array, (queries, keys, weight, lengths, scores)), length)
        return scores

    @staticmethod
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        queries = ctx.saved_tensors[0]
        batch, length, hidden = queries.shape
        gradients = torch.zeros_like(queries), torch.zeros_like(queries), torch.empty(batch, hidden)
        _backward(*map(to_flat_array, (*ctx.saved_tensors, d_scores.contiguous(), *gradients)), length)
        return gradients[0], gradients[1], gradients[2].sum(0), None
