"""Triton kernels for operations that are bound by memory traffic, each in one pass over its tensors."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_JOIN_ELEMENTS = 1024
_NARROW_COLUMNS = 128
_NARROW_FORWARD_ROWS, _NARROW_BACKWARD_ROWS = 16, 64
_MAX_NARROW_OUTPUTS = 8  # the loop over outputs is unrolled


def join_products(c: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return _JoinProducts.apply(c.contiguous(), a.contiguous(), b.expand_as(c).contiguous())


def narrow_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    if len(weight) > _MAX_NARROW_OUTPUTS:
        return NotImplemented
    return _NarrowLinear.apply(inputs.contiguous(), weight.contiguous())


@triton.jit
def _get_join_indices(token_count, D: tl.constexpr, ELEMENTS: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * ELEMENTS + tl.arange(0, ELEMENTS)
    return offsets, offsets // D * (4 * D) + offsets % D, offsets < token_count.to(tl.int64) * D


@triton.jit(do_not_specialize=["token_count"])
def join_kernel(c_ptr, a_ptr, b_ptr, output_ptr, token_count, D: tl.constexpr, ELEMENTS: tl.constexpr):
    offsets, joined, mask = _get_join_indices(token_count, D, ELEMENTS)
    c, a, b = tl.load(c_ptr + offsets, mask), tl.load(a_ptr + offsets, mask), tl.load(b_ptr + offsets, mask)
    tl.store(output_ptr + joined, c, mask)
    tl.store(output_ptr + joined + D, a, mask)
    tl.store(output_ptr + joined + 2 * D, c.to(tl.float32) * a, mask)
    tl.store(output_ptr + joined + 3 * D, c.to(tl.float32) * b, mask)


@triton.jit(do_not_specialize=["token_count"])
def join_backward_kernel(
    c_ptr,
    a_ptr,
    b_ptr,
    grad_output_ptr,
    grad_c_ptr,
    grad_a_ptr,
    grad_b_ptr,
    token_count,
    D: tl.constexpr,
    ELEMENTS: tl.constexpr,
):
    offsets, joined, mask = _get_join_indices(token_count, D, ELEMENTS)
    c, a, b = tl.load(c_ptr + offsets, mask), tl.load(a_ptr + offsets, mask), tl.load(b_ptr + offsets, mask)
    grad_ca = tl.load(grad_output_ptr + joined + 2 * D, mask).to(tl.float32)
    grad_cb = tl.load(grad_output_ptr + joined + 3 * D, mask).to(tl.float32)
    tl.store(grad_c_ptr + offsets, tl.load(grad_output_ptr + joined, mask) + grad_ca * a + grad_cb * b, mask)
    tl.store(grad_a_ptr + offsets, tl.load(grad_output_ptr + joined + D, mask) + grad_ca * c, mask)
    tl.store(grad_b_ptr + offsets, grad_cb * c, mask)


def _launch_join(kernel: Any, *tensors: Tensor) -> None:
    c = tensors[0]
    kernel[(triton.cdiv(c.numel(), _JOIN_ELEMENTS),)](*tensors, c.shape[:-1].numel(), c.shape[-1], _JOIN_ELEMENTS)


class _JoinProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, c: Tensor, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(c, a, b)
        output = c.new_empty(*c.shape[:-1], 4 * c.shape[-1])
        _launch_join(join_kernel, c, a, b, output)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, ...]:
        gradients = tuple(map(torch.empty_like, ctx.saved_tensors))
        _launch_join(join_backward_kernel, *ctx.saved_tensors, grad_output.contiguous(), *gradients)
        return gradients


@triton.jit(do_not_specialize=["token_count"], do_not_specialize_on_alignment=["weight_ptr"])
def narrow_kernel(
    inputs_ptr,
    weight_ptr,
    output_ptr,
    token_count,
    K: tl.constexpr,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    for output in tl.static_range(K):
        sums = tl.zeros((ROWS, COLUMNS), tl.float32)
        for start in range(0, D, COLUMNS):
            columns = start + tl.arange(0, COLUMNS)[None, :]
            mask = (rows[:, None] < token_count) & (columns < D)
            inputs = tl.load(inputs_ptr + rows[:, None] * D + columns, mask, 0.0)
            sums += inputs * tl.load(weight_ptr + output * D + columns, columns < D, 0.0)
        tl.store(output_ptr + rows * K + output, tl.sum(sums, 1), rows < token_count)


@triton.jit(do_not_specialize=["token_count"], do_not_specialize_on_alignment=["weight_ptr", "grad_output_ptr"])
def narrow_backward_kernel(
    inputs_ptr,
    weight_ptr,
    grad_output_ptr,
    grad_inputs_ptr,
    partial_sums_ptr,
    token_count,
    K: tl.constexpr,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    """`partial_sums_ptr` is [row blocks, K, D]. Summing it afterwards avoids atomics, which are not deterministic."""
    row_block = tl.program_id(0).to(tl.int64)
    rows, columns = row_block * ROWS + tl.arange(0, ROWS)[:, None], tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    offsets, mask = rows * D + columns[None, :], (rows < token_count) & (columns[None, :] < D)
    inputs = tl.load(inputs_ptr + offsets, mask, 0.0)
    grad_inputs = tl.zeros((ROWS, COLUMNS), tl.float32)
    for output in tl.static_range(K):
        grad = tl.load(grad_output_ptr + rows * K + output, rows < token_count, 0.0)
        grad_inputs += grad * tl.load(weight_ptr + output * D + columns[None, :], columns[None, :] < D, 0.0)
        tl.store(partial_sums_ptr + (row_block * K + output) * D + columns, tl.sum(grad * inputs, 0), columns < D)
    tl.store(grad_inputs_ptr + offsets, grad_inputs, mask)


class _NarrowLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        token_count = inputs.shape[:-1].numel()
        output = inputs.new_empty(*inputs.shape[:-1], len(weight), dtype=torch.float32)
        grid = (triton.cdiv(token_count, _NARROW_FORWARD_ROWS),)
        narrow_kernel[grid](inputs, weight, output, token_count, *weight.shape, _NARROW_FORWARD_ROWS, _NARROW_COLUMNS)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor]:
        inputs, weight = ctx.saved_tensors
        token_count = inputs.shape[:-1].numel()
        grid = triton.cdiv(token_count, _NARROW_BACKWARD_ROWS), triton.cdiv(weight.shape[1], _NARROW_COLUMNS)
        grad_inputs, partial_sums = torch.empty_like(inputs), grad_output.new_empty(grid[0], *weight.shape)
        tensors = inputs, weight, grad_output.contiguous(), grad_inputs, partial_sums
        narrow_backward_kernel[grid](
            *tensors, token_count, *weight.shape, _NARROW_BACKWARD_ROWS, _NARROW_COLUMNS, num_warps=8
        )
        return grad_inputs, partial_sums.sum(0)
