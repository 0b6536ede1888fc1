"""Reductions written as comparisons. PyTorch's deterministic scatter sorts its indices, which takes many kernels."""

from typing import Any

import torch
from torch import Tensor


def count_occurrences(ids: Tensor, id_count: int) -> Tensor:
    return (ids[:, :, None] == ids[:, None]).sum(2)


def max_pool(values: Tensor, dim: int) -> Tensor:
    return _MaxPool.apply(values, dim % values.dim())


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, dim: int) -> Tensor:
        maxima, indices = values.max(dim)
        ctx.dim, ctx.size = dim, values.shape[dim]
        ctx.save_for_backward(indices)
        return maxima

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        (indices,) = ctx.saved_tensors
        positions = torch.arange(ctx.size, device=indices.device).view(-1, *[1] * (indices.dim() - ctx.dim))
        return grad_output.unsqueeze(ctx.dim) * (indices.unsqueeze(ctx.dim) == positions), None
