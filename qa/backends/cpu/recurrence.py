"""One bidirectional LSTM or GRU layer over padded sequences."""

from typing import Any

import torch
from torch import Tensor

from qa.backends.cpu import recurrence_steps as steps
from qa.backends.cpu.dropout import draw_seed
from qa.backends.cpu.jit import to_flat_array
from qa.backends.cpu.matrices import matmul, outer
from qa.backends.cpu.product import pack


def run_recurrence(
    inputs: Tensor, lengths: Tensor, parameters: tuple[Tensor, ...], initial: Tensor, rate: float
) -> Tensor:
    options = torch.is_grad_enabled(), float(rate), draw_seed() if rate else 0
    return _Fused.apply(options, inputs, lengths, *parameters, initial)


class _Fused(torch.autograd.Function):
    """All input projections and weight gradients are large matrix products; only h·W_hh is in the loop."""

    @staticmethod
    def forward(
        ctx: Any,
        options: tuple[bool, float, int],
        inputs: Tensor,
        lengths: Tensor,
        weight_ih: Tensor,
        weight_hh: Tensor,
        bias_ih: Tensor,
        bias_hh: Tensor,
        initial: Tensor,
    ) -> Tensor:
        batch, length, _ = inputs.shape
        training, *ctx.mask = options
        hidden = weight_hh.shape[2]
        ctx.shape = length, hidden, weight_hh.shape[1] // hidden
        inputs = inputs.flatten(0, 1).contiguous()
        weight_ih, weight_hh = weight_ih.flatten(0, 1).to(inputs.dtype), weight_hh.to(inputs.dtype)
        biases = bias_ih + bias_hh
        if ctx.shape[2] == 3:
            biases = torch.cat([biases[:, :-hidden], bias_ih[:, -hidden:], bias_hh[:, -hidden:]], 1)
        gates = matmul(inputs, weight_ih.T)
        kept = len(inputs) if training else 0
        memory, previous = inputs.new_empty(kept, 2, hidden), inputs.new_empty(2, kept, hidden)
        out = inputs.new_empty(batch, length, 2 * hidden)
        arrays = lengths, pack(weight_hh.mT), biases, initial, gates, memory, previous, out
        steps.forward(*ctx.shape, *ctx.mask, *map(to_flat_array, arrays))
        ctx.save_for_backward(inputs, lengths, weight_ih, weight_hh, gates, memory, previous)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        inputs, lengths, weight_ih, weight_hh, gates, memory, previous = ctx.saved_tensors
        length, hidden, gate_count = ctx.shape
        batch = len(lengths)
        d_biases = torch.zeros(-(-batch // steps.ROWS), 2, 4 * hidden)
        d_initial = torch.empty(batch, 2 * hidden)
        arrays = lengths, pack(weight_hh), gates, memory, previous, d_out.contiguous(), d_biases, d_initial
        steps.backward(*ctx.shape, *ctx.mask, *map(to_flat_array, arrays))
        torch.autograd.graph.increment_version(gates)  # so that a second backward pass is refused

        d_inputs = matmul(gates, weight_ih).view(batch, length, -1) if ctx.needs_input_grad[1] else None
        d_weight_ih = outer(gates, inputs).unflatten(0, (2, -1))
        d_bias_ih = d_bias_hh = d_biases.sum(0)
        d_recurrent = gates.unflatten(1, (2, -1))
        if gate_count == 3:  # the reset gate stands between W_hn and the candidate
            d_bias_hh = torch.cat([d_bias_ih[:, : 2 * hidden], d_bias_ih[:, 3 * hidden :]], 1)
            d_bias_ih = d_bias_ih[:, : 3 * hidden]
            d_recurrent[..., -hidden:] = memory
        d_weight_hh = torch.stack([outer(previous[side], d_recurrent[:, side]).T for side in range(2)])
        return None, d_inputs, None, d_weight_ih, d_weight_hh, d_bias_ih, d_bias_hh.clone(), d_initial
