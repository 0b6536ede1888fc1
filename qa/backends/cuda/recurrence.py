"""A bidirectional LSTM or GRU layer on the persistent kernels: launch configuration, weight layouts and autograd."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
import triton
from torch import Tensor

from qa.backends.cuda.recurrence_kernels import backward_kernel, forward_kernel
from qa.kernels.operations import dropout

_MAX_BLOCK = 256
_MAX_ELEMENTS = 2**31  # the kernels' offsets are int32
_SCRATCH_BYTES = 16 * 2**10  # shared memory for layout conversions, besides the weights


@dataclass(frozen=True)
class LaunchConfig:
    block: int
    resident: bool
    shared_memory_bytes: int  # an upper bound
    rows: int = 8
    chunk: int = 32
    stages: int = 1
    warps: int = 8
    transposed: bool = True


def plan_launch(hidden_size: int, gate_count: int, shared_memory_bytes: int) -> LaunchConfig | None:
    """Return the fastest configuration that fits in `shared_memory_bytes` with bfloat16 weights, or None."""
    block = max(16, triton.next_power_of_2(hidden_size))
    candidates = [LaunchConfig(block, True, 2 * gate_count * block**2 + _SCRATCH_BYTES)]
    for chunk, stages in ((32, 3), (32, 2), (16, 2)):
        size = 2 * 4 * chunk * (block + 16) * stages + _SCRATCH_BYTES
        candidates.append(LaunchConfig(block, False, size, 16, chunk, stages))
    fitting = (config for config in candidates if config.shared_memory_bytes <= shared_memory_bytes)
    return next(fitting, None) if block <= _MAX_BLOCK else None


@cache
def get_launch_config(
    hidden_size: int, gate_count: int, dtype: torch.dtype, device: torch.device
) -> LaunchConfig | None:
    """Return None where cuDNN is used: for large hidden sizes, and for float32, which tensor cores would round."""
    if triton.knobs.runtime.interpret:
        return plan_launch(hidden_size, gate_count, 2**20)
    if dtype != torch.bfloat16:
        return None
    return plan_launch(hidden_size, gate_count, torch.cuda.get_device_properties(device).shared_memory_per_block_optin)


def run_recurrence(
    inputs: Tensor, lengths: Tensor, parameters: tuple[Tensor, ...], initial: Tensor, rate: float
) -> Tensor:
    _, gate_width, hidden_size = parameters[1].shape
    config = get_launch_config(hidden_size, gate_width // hidden_size, inputs.dtype, inputs.device)
    if config is None or inputs.shape[:2].numel() * 8 * hidden_size >= _MAX_ELEMENTS:
        return NotImplemented
    parameters = tuple(parameter.contiguous() for parameter in parameters)
    return dropout(_Recurrence.apply(config, inputs, lengths.contiguous(), *parameters, initial), rate)


def _get_state_stride(hidden_size: int) -> int:
    """P: room for the constant 1, rounded up so that rows start on 16 bytes."""
    return hidden_size // 8 * 8 + 8


def _launch_kernel(kernel: Any, config: LaunchConfig, shape: tuple[int, ...], *tensors: Tensor) -> None:
    batch_size, length, hidden_size, gate_count = shape
    kernel[triton.cdiv(batch_size, config.rows), 2](
        *tensors,
        batch_size,
        length,
        H=hidden_size,
        P=_get_state_stride(hidden_size),
        GATES=gate_count,
        BLOCK=config.block,
        ROWS=config.rows,
        CHUNK=config.chunk,
        RESIDENT=config.resident,
        TRANSPOSED=config.transposed,
        num_warps=config.warps,
        num_stages=config.stages,
    )


def _interleave_gates(weight: Tensor, hidden_size: int, dtype: torch.dtype, zero_slot: int) -> Tensor:
    """[2, G·H, D] → [2, H, 4, D]. A GRU has three gates, so `zero_slot` is filled with zeros."""
    gates = weight.unflatten(1, (-1, hidden_size)).transpose(1, 2).to(dtype, memory_format=torch.contiguous_format)
    if gates.shape[2] == 4:
        return gates.contiguous()
    return torch.cat([gates[:, :, :zero_slot], torch.zeros_like(gates[:, :, :1]), gates[:, :, zero_slot:]], 2)


def _separate_gates(gradient: Tensor, gate_count: int, zero_slot: int) -> Tensor:
    """The inverse of `_interleave_gates`, in float32."""
    gates = gradient.transpose(1, 2).to(torch.float32, memory_format=torch.contiguous_format)
    if gate_count == 3:
        gates = torch.cat([gates[:, :zero_slot], gates[:, zero_slot + 1 :]], 1)
    return gates.flatten(1, 2)


_INPUT_ZERO_SLOT, _HIDDEN_ZERO_SLOT = 3, 2  # a GRU's candidate has one slot for W_in·x and one for W_hn·h


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        config: LaunchConfig,
        inputs: Tensor,
        lengths: Tensor,
        weight_ih: Tensor,
        weight_hh: Tensor,
        bias_ih: Tensor,
        bias_hh: Tensor,
        initial: Tensor,
    ) -> Tensor:
        batch_size, length, input_size = inputs.shape
        _, gate_width, hidden_size = weight_hh.shape
        ctx.config, ctx.shape = config, (batch_size, length, hidden_size, gate_width // hidden_size)
        ctx.input_size, state_stride = input_size, _get_state_stride(hidden_size)
        inputs = inputs.flatten(0, 1)
        weight_ih = _interleave_gates(weight_ih, hidden_size, inputs.dtype, _INPUT_ZERO_SLOT).flatten(0, 2)
        if padding := -input_size % 8:  # cuBLAS's fastest kernels need rows that start on 16 bytes
            inputs, weight_ih = F.pad(inputs, (0, padding)), F.pad(weight_ih, (0, padding))
        gates = inputs @ weight_ih.T
        packed_weight = gates
        if not config.resident:
            packed_weight = F.pad(weight_hh.to(inputs.dtype), (0, state_stride - hidden_size))
        output = inputs.new_empty(batch_size, length, 2 * hidden_size)
        previous = inputs.new_empty(len(inputs), 2 * state_stride)
        state = torch.empty_like(output) if ctx.shape[3] == 4 else previous
        tensors = gates, weight_hh, packed_weight, bias_ih, bias_hh, initial, lengths, output, state, previous
        _launch_kernel(forward_kernel, config, ctx.shape, *tensors)
        ctx.save_for_backward(inputs, lengths, weight_ih, weight_hh, gates, state, previous)
        return output

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        inputs, lengths, weight_ih, weight_hh, gates, state, previous = ctx.saved_tensors
        batch_size, length, hidden_size, gate_count = ctx.shape
        packed_weight = gates
        if not ctx.config.resident:
            packed_weight = _interleave_gates(weight_hh, hidden_size, gates.dtype, _HIDDEN_ZERO_SLOT)
            packed_weight = packed_weight.permute(0, 3, 1, 2).contiguous()
        grad_gates, grad_initial = torch.empty_like(gates), weight_hh.new_empty(batch_size, 2 * hidden_size)
        tensors = gates, weight_hh, packed_weight, lengths, state, grad_output.contiguous(), grad_gates, grad_initial
        _launch_kernel(backward_kernel, ctx.config, ctx.shape, *tensors)

        grad_inputs = None
        if ctx.needs_input_grad[1]:
            grad_inputs = (grad_gates @ weight_ih).view(batch_size, length, -1)[..., : ctx.input_size]
        grad_ih = (grad_gates.T @ inputs).view(2, hidden_size, 4, -1)[..., : ctx.input_size]
        # One product for both directions is faster than a batch of two. Its diagonal blocks are the gradients.
        grad_hh = (grad_gates.T @ previous).view(2, hidden_size, 4, 2, -1).diagonal(0, 0, 3).movedim(-1, 0)
        grad_bias = grad_hh[..., hidden_size]
        return (
            None,
            grad_inputs,
            None,
            _separate_gates(grad_ih, gate_count, _INPUT_ZERO_SLOT),
            _separate_gates(grad_hh[..., :hidden_size], gate_count, _HIDDEN_ZERO_SLOT),
            _separate_gates(grad_bias, gate_count, _INPUT_ZERO_SLOT),
            _separate_gates(grad_bias, gate_count, _HIDDEN_ZERO_SLOT),
            grad_initial,
        )
