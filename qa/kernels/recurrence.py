"""One bidirectional LSTM or GRU layer over padded sequences."""

import warnings
from typing import Any

import torch
from torch import Tensor

from qa.kernels.dispatch import dispatch, get_activation_dtype
from qa.kernels.operations import dropout

_MIN_BFLOAT16_CUDNN_VERSION = 91300


def bidirectional_rnn(
    inputs: Tensor,
    lengths: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor,
    bias_hh: Tensor,
    initial: Tensor | None = None,
    rate: float = 0.0,
) -> Tensor:
    """[B, N, D] → [B, N, 2H], zero past each length.

    Parameters are torch.nn.LSTM's or torch.nn.GRU's (their shape determines which), stacked by direction.
    `initial` [B, 2H] is the initial hidden state of both directions. `rate` is dropout on the outputs.
    """
    inputs = inputs.to(get_activation_dtype(inputs))
    if initial is None:
        initial = weight_hh.new_zeros(len(inputs), 2 * weight_hh.shape[-1])
    with torch.autocast(inputs.device.type, enabled=False):
        return run_recurrence(
            inputs, lengths, (weight_ih, weight_hh, bias_ih, bias_hh), initial.float().contiguous(), rate
        )


@dispatch
def run_recurrence(
    inputs: Tensor, lengths: Tensor, parameters: tuple[Tensor, ...], initial: Tensor, rate: float
) -> Tensor:
    """On CUDA this calls cuDNN.

    Packing would need `lengths` on the host, so each direction is a forward RNN, the second over every sequence
    reversed within its length.
    """
    output_dtype, weight_hh = inputs.dtype, parameters[1]
    if inputs.is_cuda and (torch.backends.cudnn.version() or 0) < _MIN_BFLOAT16_CUDNN_VERSION:
        inputs = inputs.float()
    batch_size, length, _ = inputs.shape
    positions = torch.arange(length, device=inputs.device)
    mask = positions < lengths[:, None]
    indices = torch.where(mask, lengths[:, None] - 1 - positions, positions)
    indices = (indices + length * torch.arange(batch_size, device=inputs.device)[:, None]).flatten()

    def run_direction(direction: int, sequences: Tensor) -> Tensor:
        weights = [parameter[direction].to(sequences.dtype) for parameter in parameters]
        state = initial.chunk(2, -1)[direction][None].to(sequences.dtype).contiguous()
        options: Any = (True, 1, 0.0, torch.is_grad_enabled(), False, True)  # biases, one layer, batch first
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
            if weight_hh.shape[1] == 4 * weight_hh.shape[2]:
                return torch.lstm(sequences, (state, torch.zeros_like(state)), weights, *options)[0]
            return torch.gru(sequences, state, weights, *options)[0]

    backward = _Reverse.apply(run_direction(1, _Reverse.apply(inputs, indices)), indices)
    return dropout((torch.cat([run_direction(0, inputs), backward], -1) * mask[..., None]).to(output_dtype), rate)


class _Reverse(torch.autograd.Function):
    """Reversal within each length is its own inverse, so its gradient is the same gather and needs no scatter."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, indices: Tensor) -> Tensor:
        ctx.indices = indices
        return inputs.flatten(0, 1).index_select(0, indices).view(inputs.shape)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        return _Reverse.forward(ctx, grad_output, ctx.indices), None
