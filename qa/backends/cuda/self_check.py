"""Compares the CUDA back end with plain PyTorch: python -m qa.backends.cuda.self_check DEVICE RNN HIDDEN_SIZE

It prints {"mismatch": null}, or the first mismatch. With DEVICE `cpu` it needs TRITON_INTERPRET=1, and checks the
kernels in float32 without CUDA graphs.
"""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from qa import kernels
from qa.backends.cuda.context import CudaContext
from qa.backends.process import tune_process
from qa.kernels.dispatch import use_backend

Case = tuple[str, Callable[..., Tensor], Sequence[Tensor]]
_TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 3e-2}  # of ‖actual − expected‖ / ‖expected‖
_LENGTHS = [19, 1, 7, 19, 2, 12, 5, 18, 3, 11, 9, 4, 16, 1, 8, 13, 6]  # more than one program's rows


def compute_relative_error(operation: Callable[..., Tensor], arguments: Sequence[Tensor], dtype: torch.dtype) -> float:
    """The largest error over the output and the gradients: the back end in `dtype` against float32 on the CPU."""

    def compute_results(backend: str, tensors: Sequence[Tensor], autocast: bool) -> list[Tensor]:
        leaves = [tensor.detach().requires_grad_(tensor.is_floating_point()) for tensor in tensors]
        with use_backend(backend), torch.autocast(leaves[0].device.type, torch.bfloat16, enabled=autocast):
            output = operation(*leaves).float()
        weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output.device)
        gradients = torch.autograd.grad(output, [leaf for leaf in leaves if leaf.requires_grad], weights)
        return [result.detach().float().cpu() for result in (output, *gradients)]

    actual = compute_results("cuda", arguments, dtype != torch.float32)
    expected = compute_results(
        "reference", [(x.float() if x.is_floating_point() else x).cpu() for x in arguments], False
    )
    errors = [(a - b).norm() / b.norm().clamp(min=1e-6) for a, b in zip(actual, expected, strict=True)]
    return float(torch.stack(errors).max())


def _make_rnn_parameters(rnn: str, hidden_size: int, device: str) -> list[Tensor]:
    width = {"lstm": 4, "gru": 3}[rnn] * hidden_size
    shapes = (2, width, 12), (2, width, hidden_size), (2, width), (2, width)
    return [torch.randn(shape, device=device) * shape[-1] ** -0.5 for shape in shapes]


def generate_cases(rnn: str, hidden_size: int, device: str, dtype: torch.dtype) -> Iterator[Case]:
    lengths = torch.tensor(_LENGTHS, device=device)

    def make_states(width: int) -> Tensor:
        return torch.randn(len(_LENGTHS), max(_LENGTHS) + 2, width, device=device).to(dtype)

    def make_integers(*shape: int) -> Tensor:
        """Their sums of products are exact in bfloat16, so that rounding cannot move a maximum."""
        return torch.randint(-2, 3, shape, device=device).float()

    initial = torch.randn(len(_LENGTHS), 2 * hidden_size, device=device)
    rnn_arguments = make_states(12), lengths, *_make_rnn_parameters(rnn, hidden_size, device), initial
    yield "bidirectional_rnn", kernels.bidirectional_rnn, rnn_arguments
    weight = torch.randn(2, 2 * hidden_size, device=device)
    yield "narrow_linear", kernels.narrow_linear, (make_states(2 * hidden_size), weight)
    yield "join_products", kernels.join_products, [make_states(2 * hidden_size) for _ in range(3)]
    queries, keys = make_states(hidden_size)[:2], make_states(hidden_size)[:2]
    yield "additive_scores", kernels.additive_scores, (queries, keys, weight[0, :hidden_size], lengths[:2])
    symbols = torch.randint(1, 30, (len(_LENGTHS), 16), device=device)
    symbols *= torch.arange(16, device=device) < lengths[:, None]
    character_arguments = symbols, make_integers(30, 8), make_integers(9, 8, 3), make_integers(9)
    yield "convolve_and_pool", kernels.convolve_and_pool, character_arguments


def _train_small_model(parameters: Sequence[Tensor], use_graphs: bool, seed: int) -> Tensor | None:
    """Return the losses of a few steps with dropout and two batch shapes, or None if graphs could not be used."""
    with CudaContext(allow_bfloat16=True, fast_path=True).activate() as context:
        context.use_graphs = use_graphs
        weights = nn.ParameterList(parameter.clone() for parameter in parameters)

        def run_step(inputs: dict[str, Tensor]) -> Tensor:
            with context.configure_kernels():
                with context.autocast():
                    states = kernels.bidirectional_rnn(inputs["states"], inputs["lengths"], *weights, rate=0.2)  # type: ignore[misc]
                loss = states.float().square().mean()
                for weight, gradient in zip(weights, torch.autograd.grad(loss, list(weights)), strict=True):
                    weight.detach().sub_(inputs["rate"] * gradient)
            return loss.detach()

        def make_arrays(step: int) -> dict[str, np.ndarray]:
            states = np.random.default_rng(step).standard_normal((len(_LENGTHS), 19 + step % 2, 12), np.float32)
            return {"states": states, "lengths": np.array(_LENGTHS), "rate": np.array([step], np.float32)}

        def run_trial() -> None:
            run_step(context.send_arrays(make_arrays(0)))

        runner, losses = context.compile_step(run_step, run_trial, weights), []
        torch.manual_seed(seed)
        for step in range(6):
            losses.append(runner(make_arrays(step)))
            context.synchronize()
        return torch.stack(losses).cpu() if context.use_graphs == use_graphs else None


def find_mismatch(device: str, rnn: str, hidden_size: int) -> str | None:
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    torch.manual_seed(0)
    with CudaContext(True, True).configure_kernels() if device == "cuda" else nullcontext():
        for name, operation, arguments in generate_cases(rnn, hidden_size, device, dtype):
            error = compute_relative_error(operation, arguments, dtype)
            if not error <= _TOLERANCES[dtype]:
                return f"`{name}` differs from plain PyTorch by {error:.2g}, with a tolerance of {_TOLERANCES[dtype]}"
    if device == "cuda":
        train = partial(_train_small_model, _make_rnn_parameters(rnn, hidden_size, device))
        torch.cuda.synchronize()
        expected = [train(False, seed) for seed in range(2)]
        with ThreadPoolExecutor() as executor:
            for actual, losses in zip(executor.map(partial(train, True), range(2)), expected, strict=True):
                if actual is None or losses is None or not torch.allclose(actual, losses, rtol=1e-4):
                    return f"concurrent CUDA graphs give the losses {actual}, and eager steps give {losses}"
    return None


if __name__ == "__main__":
    tune_process()
    print(json.dumps({"mismatch": find_mismatch(sys.argv[1], sys.argv[2], int(sys.argv[3]))}))
