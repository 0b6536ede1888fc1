"""Operations that are bound by memory traffic, each in one pass over its tensors."""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from qa.backends.cpu.jit import Array, kernel, to_flat_array
from qa.backends.cpu.simd import LANES, load, splat, store, sum_lanes
from qa.backends.cpu.simd_math import accumulate

_PARTS = 16  # partial sums, whatever the number of threads


def join_products(c: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return _JoinProducts.apply(c.contiguous(), a.contiguous(), b.expand_as(c).contiguous())


def narrow_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    return _NarrowLinear.apply(inputs.contiguous(), weight)


@kernel
def _join(c: Array, a: Array, b: Array, out: Array, D: int) -> None:
    for token in prange(len(c) // D):
        for j in range(0, D, LANES):
            i, o, n = token * D + j, token * 4 * D + j, D - j
            cs, attended = load(c, i, n), load(a, i, n)
            store(out, o, n, cs)
            store(out, o + D, n, attended)
            store(out, o + 2 * D, n, cs * attended)
            store(out, o + 3 * D, n, cs * load(b, i, n))


@kernel
def _join_backward(c: Array, a: Array, b: Array, d_out: Array, d_c: Array, d_a: Array, d_b: Array, D: int) -> None:
    for token in prange(len(c) // D):
        for j in range(0, D, LANES):
            i, o, n = token * D + j, token * 4 * D + j, D - j
            cs, d_ca, d_cb = load(c, i, n), load(d_out, o + 2 * D, n), load(d_out, o + 3 * D, n)
            store(d_c, i, n, load(d_out, o, n) + d_ca * load(a, i, n) + d_cb * load(b, i, n))
            store(d_a, i, n, load(d_out, o + D, n) + d_ca * cs)
            store(d_b, i, n, d_cb * cs)


class _JoinProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, c: Tensor, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(c, a, b)
        out = c.new_empty(*c.shape[:-1], 4 * c.shape[-1])
        _join(*map(to_flat_array, (c, a, b, out)), c.shape[-1])
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, ...]:
        gradients = tuple(map(torch.empty_like, ctx.saved_tensors))
        _join_backward(*map(to_flat_array, (*ctx.saved_tensors, d_out.contiguous(), *gradients)), d_out.shape[-1] // 4)
        return gradients


@kernel
def _narrow_forward(inputs: Array, weight: Array, out: Array, K: int, D: int) -> None:
    for token in prange(len(out) // K):
        for k in range(K):
            sums = splat(0)
            for j in range(0, D, LANES):
                sums += load(inputs, token * D + j, D - j) * load(weight, k * D + j, D - j)
            out[token * K + k] = sum_lanes(sums)


@kernel
def _narrow_backward(
    inputs: Array, weight: Array, d_out: Array, d_inputs: Array, d_weight: Array, K: int, D: int
) -> None:
    tokens = len(d_out) // K
    for part in prange(_PARTS):
        for token in range(part * tokens // _PARTS, (part + 1) * tokens // _PARTS):
            for j in range(0, D, LANES):
                values, gradient = load(inputs, token * D + j, D - j), splat(0)
                for k in range(K):
                    gradient += d_out[token * K + k] * load(weight, k * D + j, D - j)
                    accumulate(d_weight, (part * K + k) * D + j, D - j, d_out[token * K + k] * values)
                store(d_inputs, token * D + j, D - j, gradient)


class _NarrowLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        out = torch.empty(*inputs.shape[:-1], len(weight))
        _narrow_forward(*map(to_flat_array, (inputs, weight, out)), *weight.shape)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight = ctx.saved_tensors
        d_inputs, d_weight = torch.empty_like(inputs), torch.zeros(_PARTS, *weight.shape)
        _narrow_backward(*map(to_flat_array, (inputs, weight, d_out.contiguous(), d_inputs, d_weight)), *weight.shape)
        return d_inputs, d_weight.sum(0)
