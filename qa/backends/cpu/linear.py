"""Differentiable matrix products: a linear layer, and the two that attention is made of."""

from typing import Any

import torch
from torch import Tensor

from qa.backends.cpu.matrices import is_worth_tiling, matmul, outer
from qa.kernels.dispatch import get_activation_dtype


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = inputs.flatten(0, -2)
    if not is_worth_tiling(rows.shape, len(weight)):
        return NotImplemented
    return _Product.apply(rows.to(get_activation_dtype(rows)), weight.T, bias).unflatten(0, inputs.shape[:-1])


def bmm(x: Tensor, y: Tensor) -> Tensor:
    if not is_worth_tiling(x.shape, y.shape[2]):
        return NotImplemented
    return _Product.apply(x.to(get_activation_dtype(x)), y, None)


def pool(weights: Tensor, values: Tensor) -> Tensor:
    if not is_worth_tiling(weights.shape, values.shape[2]):
        return NotImplemented
    return _Pool.apply(*(x.to(get_activation_dtype(x)).contiguous() for x in (weights, values)))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        x, weight = x.contiguous(), weight.to(x.dtype)
        ctx.save_for_backward(x, weight)
        return matmul(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, Tensor, Tensor | None]:
        (x, weight), d_out = ctx.saved_tensors, d_out.contiguous()
        d_x = matmul(d_out, weight.mT) if ctx.needs_input_grad[0] else None
        d_weight = outer(x, d_out) if weight.is_contiguous() else outer(d_out, x).mT  # in its own layout
        return d_x, d_weight, d_out.sum(0) if ctx.needs_input_grad[2] else None


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, values: Tensor) -> Tensor:
        ctx.save_for_backward(weights, values)
        return outer(weights, values).to(values.dtype)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        weights, values = ctx.saved_tensors
        return matmul(values, d_out.mT), matmul(weights, d_out)
