"""Elementwise dropout whose mask is a hash of a seed and the position, so it is never drawn or stored."""

from typing import Any

import torch
from numba import prange
from torch import Tensor

from qa.backends.cpu.jit import Array, inlined, kernel, to_flat_array
from qa.backends.cpu.simd import LANES, Vector, if_less, load, store, uniform
from qa.backends.cpu.simd_math import accumulate
from qa.kernels.dispatch import get_activation_dtype

_CHUNK = 4096


def dropout(inputs: Tensor, rate: float) -> Tensor:
    return _Dropout.apply(inputs, rate, draw_seed()) if rate else inputs


def lookup(table: Tensor, indices: Tensor, rate: float = 0.0) -> Tensor:
    table = table.to(get_activation_dtype(table)).contiguous()
    return _Lookup.apply(table, indices.contiguous(), rate, draw_seed() if rate else 0)


def draw_seed() -> int:
    return int(torch.randint(2**63 - 1, ()))


@inlined
def drop(values: Vector, rate: float, seed: int, position: int) -> Vector:
    return if_less(uniform(seed, position), rate, 0, values * (1 / (1 - rate))) if rate else values


@kernel
def _apply(inputs: Array, out: Array, rate: float, seed: int) -> None:
    for chunk in prange(-(-len(out) // _CHUNK)):
        end = min((chunk + 1) * _CHUNK, len(out))
        for i in range(chunk * _CHUNK, end, LANES):
            store(out, i, end - i, drop(load(inputs, i, end - i), rate, seed, i))


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, rate: float, seed: int) -> Tensor:
        ctx.mask = rate, seed
        out = inputs.new_empty(inputs.shape)
        _apply(to_flat_array(inputs.contiguous()), to_flat_array(out), rate, seed)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.forward(ctx, d_out, *ctx.mask), None, None


@kernel
def _gather(table: Array, indices: Array, out: Array, width: int, rate: float, seed: int) -> None:
    for token in prange(len(indices)):
        for j in range(0, width, LANES):
            values, at = load(table, indices[token] * width + j, width - j), token * width + j
            store(out, at, width - j, drop(values, rate, seed, at))


@kernel
def _scatter(d_table: Array, indices: Array, d_out: Array, width: int, rate: float, seed: int) -> None:
    owners = 16  # each row has one owner, so the order of its sum does not depend on the threads
    for owner in prange(owners):
        for token in range(len(indices)):
            if indices[token] % owners == owner:
                for j in range(0, width, LANES):
                    at = token * width + j
                    gradient = drop(load(d_out, at, width - j), rate, seed, at)
                    accumulate(d_table, indices[token] * width + j, width - j, gradient)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, indices: Tensor, rate: float, seed: int) -> Tensor:
        ctx.shape, ctx.options = table.shape, (table.shape[1], float(rate), seed)
        ctx.save_for_backward(indices)
        out = table.new_empty(len(indices), table.shape[1])
        _gather(to_flat_array(table), to_flat_array(indices), to_flat_array(out), *ctx.options)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, None, None]:
        d_table = torch.zeros(ctx.shape)
        _scatter(
            to_flat_array(d_table), to_flat_array(ctx.saved_tensors[0]), to_flat_array(d_out.contiguous()), *ctx.options
        )
        return d_table, None, None, None
