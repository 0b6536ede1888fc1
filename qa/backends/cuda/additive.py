"""Triton kernels for additive attention scores, without the [B, N, N, H] tensor."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from qa.backends.cuda.intrinsics import tanh

_FORWARD_TILE, _BACKWARD_TILE, _BACKWARD_UNITS = 32, 32, 32


def additive_scores(queries: Tensor, keys: Tensor, weight: Tensor, lengths: Tensor) -> Tensor:
    return _AdditiveScores.apply(queries.contiguous(), keys.contiguous(), weight.contiguous())


@triton.jit(do_not_specialize=["N"], do_not_specialize_on_alignment=["weight_ptr"])
def forward_kernel(queries_ptr, keys_ptr, weight_ptr, scores_ptr, N, H: tl.constexpr, TILE: tl.constexpr):
    """`queries_ptr` and `keys_ptr` are [B, H, N]."""
    example = tl.program_id(0).to(tl.int64)
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(2) * TILE + tl.arange(0, TILE)[None, :]
    scores = tl.zeros((TILE, TILE), tl.float32)
    for unit in tl.range(H, loop_unroll_factor=4):
        query = tl.load(queries_ptr + (example * H + unit) * N + rows, rows < N, 0.0).to(tl.float32)
        key = tl.load(keys_ptr + (example * H + unit) * N + columns, columns < N, 0.0).to(tl.float32)
        scores += tl.load(weight_ptr + unit) * tanh(query + key, keys_ptr.dtype.element_ty != tl.float32)
    tl.store(scores_ptr + (example * N + rows) * N + columns, scores, (rows < N) & (columns < N))


@triton.jit(do_not_specialize=["N"], do_not_specialize_on_alignment=["weight_ptr"])
def backward_kernel(
    operand_ptr,
    other_ptr,
    weight_ptr,
    grad_scores_ptr,
    grad_operand_ptr,
    grad_weight_ptr,
    N,
    H: tl.constexpr,
    TILE: tl.constexpr,
    UNITS: tl.constexpr,
):
    """The gradient of one operand [B, N, H]. `grad_scores_ptr` is [B, the other's position, this one's position]."""
    example = tl.program_id(0).to(tl.int64)
    rows = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None]
    units = tl.program_id(2) * UNITS + tl.arange(0, UNITS)[None, :]
    offsets, mask = (example * N + rows) * H + units, (rows < N) & (units < H)
    operand = tl.load(operand_ptr + offsets, mask, 0.0).to(tl.float32)
    grad_operand, grad_weight = tl.zeros_like(operand), tl.zeros_like(operand)
    for position in tl.range(N, loop_unroll_factor=4):
        other = tl.load(other_ptr + (example * N + position) * H + units, units < H, 0.0).to(tl.float32)
        grad = tl.load(grad_scores_ptr + (example * N + position) * N + rows, rows < N, 0.0)
        activation = tanh(operand + other, other_ptr.dtype.element_ty != tl.float32)
        grad_weight += grad * activation
        grad_operand += grad * (1 - activation * activation)
    tl.store(grad_operand_ptr + offsets, grad_operand * tl.load(weight_ptr + units, units < H, 0.0), mask)
    tl.store(grad_weight_ptr + offsets, grad_weight, mask)


class _AdditiveScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, weight: Tensor) -> Tensor:
        batch_size, length, hidden_size = queries.shape
        ctx.save_for_backward(queries, keys, weight)
        scores = queries.new_empty(batch_size, length, length, dtype=torch.float32)
        tile_count = triton.cdiv(length, _FORWARD_TILE)
        tensors = queries.mT.contiguous(), keys.mT.contiguous(), weight, scores
        forward_kernel[batch_size, tile_count, tile_count](*tensors, length, hidden_size, _FORWARD_TILE, num_warps=2)
        return scores

    @staticmethod
    def backward(ctx: Any, grad_scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, weight = ctx.saved_tensors
        batch_size, length, hidden_size = queries.shape
        grad_queries, grad_keys = torch.empty_like(queries), torch.empty_like(keys)
        grad_weight = torch.empty_like(queries, dtype=torch.float32)
        grid = batch_size, triton.cdiv(length, _BACKWARD_TILE), triton.cdiv(hidden_size, _BACKWARD_UNITS)
        for operand, other, grad, grad_operand in (
            (queries, keys, grad_scores.mT, grad_queries),
            (keys, queries, grad_scores, grad_keys),
        ):
            tensors = operand, other, weight, grad.contiguous(), grad_operand, grad_weight
            backward_kernel[grid](*tensors, length, hidden_size, _BACKWARD_TILE, _BACKWARD_UNITS, num_warps=2)
        return grad_queries, grad_keys, grad_weight.sum((0, 1))
