"""Embedding, convolution, ReLU and max-pool over short sequences of symbols.

The convolution of an embedding is a sum of table rows: tap k of the filters gives T_k = E·W_kᵀ, and the
window at p scores Σ_k T_k[symbol p + k]. That drops the embedding size from the cost, and the gradient
flows only through the window that won.
"""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from qa.backends.cpu.jit import Array, kernel, to_flat_array
from qa.backends.cpu.simd import LANES, if_less, load, splat, store


def convolve_and_pool(symbols: Tensor, embedding: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return _Fused.apply(symbols.contiguous(), embedding @ weight.permute(2, 1, 0).contiguous(), bias)


@kernel
def _forward(symbols: Array, taps: Array, bias: Array, out: Array, winners: Array) -> None:
    width, alphabet, filters = taps.shape
    for word in prange(len(symbols)):
        for f in range(0, filters, LANES):
            best, winner, n = splat(0), splat(-1), filters - f
            for start in range(symbols.shape[1] - width + 1):
                if symbols[word, start] == 0:
                    break
                score = load(bias, f, n)
                for k in range(width):
                    score += load(taps, (k * alphabet + symbols[word, start + k]) * filters + f, n)
                winner, best = if_less(best, score, start, winner), if_less(score, best, best, score)
            store(out, word * filters + f, n, best)
            store(winners, word * filters + f, n, winner)


@kernel
def _backward(symbols: Array, winners: Array, d_out: Array, d_taps: Array) -> None:
    parts, filters, width, _ = d_taps.shape
    for part in prange(parts):
        for word in range(part, len(symbols), parts):
            for f in range(filters):
                start = int(winners[word * filters + f])
                if start >= 0:
                    for k in range(width):
                        d_taps[part, f, k, symbols[word, start + k]] += d_out[word * filters + f]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, symbols: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
        out, winners = torch.empty(len(symbols), len(bias)), torch.empty(len(symbols), len(bias))
        _forward(
            symbols.numpy(),
            taps.detach().contiguous().numpy(),
            to_flat_array(bias),
            to_flat_array(out),
            to_flat_array(winners),
        )
        ctx.shape = taps.shape
        ctx.save_for_backward(symbols, winners)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor, Tensor]:
        symbols, winners = ctx.saved_tensors
        width, alphabet, filters = ctx.shape
        parts = torch.zeros(torch.get_num_threads(), filters, width, alphabet)
        _backward(symbols.numpy(), to_flat_array(winners), to_flat_array(d_out.contiguous()), parts.numpy())
        d_taps = parts.sum(0).permute(1, 2, 0)
        return None, d_taps, d_taps[0].sum(0)
