"""Convolution as one matrix product over unfolded windows, since cuDNN would build a plan for each batch shape."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qa.backends.cuda.reductions import max_pool
from qa.kernels.dispatch import get_activation_dtype


def convolve(inputs: Tensor, layer: nn.Conv1d) -> Tensor:
    if padding := int(layer.padding[0]):
        inputs = F.pad(inputs, (0, 0, padding, padding))
    return _convolve_windows(inputs, layer.weight, layer.bias)


def convolve_and_pool(symbols: Tensor, embedding: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # As a product with one-hot rows, the lookup has a gradient that needs no sort.
    one_hot = symbols[..., None] == torch.arange(len(embedding), device=symbols.device)
    windows = _convolve_windows(one_hot.to(get_activation_dtype(embedding)) @ embedding, weight, bias)
    return F.relu(max_pool(windows * (symbols[:, : windows.shape[1], None] > 0), 1))


def _convolve_windows(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """inputs [B, N, D] and weight [F, D, width] → [B, N − width + 1, F]."""
    filter_count, channel_count, width = weight.shape
    windows = inputs.to(get_activation_dtype(inputs)).flatten(1).unfold(1, width * channel_count, channel_count)
    return F.linear(windows.contiguous(), weight.mT.reshape(filter_count, -1), bias)
