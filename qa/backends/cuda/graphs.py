"""A whole training step as one CUDA graph per batch shape.

A replay executes no Python, so every value that changes between steps must be an input or live in device memory.
"""

import gc
import pickle
import random
import traceback
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qa.backends.context import Step
from qa.backends.cuda.transfer import PackedArrays

Replay = Callable[[], Tensor]


class CaptureError(Exception):
    """Nothing of the step has been executed, so it can still run eagerly."""


class GraphedStep:
    def __init__(self, step: Step, device: torch.device, record_graph: Callable[[Replay], Replay]) -> None:
        """`record_graph` records a function without executing it, and returns a function that replays it."""
        self._step, self._device, self._record_graph = step, device, record_graph
        self._graphs: dict[tuple[tuple[int, ...], ...], tuple[PackedArrays, Replay]] = {}

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> Tensor:
        shapes = tuple(array.shape for array in arrays.values())
        inputs, replay = self._graphs.get(shapes) or (PackedArrays(arrays, self._device), None)
        inputs.upload(arrays)
        if replay is None:
            replay = self._record_graph(lambda: self._step(inputs.tensors))
            self._graphs[shapes] = inputs, replay
        return replay().clone()  # the next replay overwrites the graph's output


class CudaGraphRecorder:
    """Records one run's graphs. They never execute concurrently, so they share one memory pool."""

    def __init__(self) -> None:
        self._graphs: list[tuple[torch.cuda.CUDAGraph, Tensor]] = []
        self._pool = torch.cuda.graph_pool_handle()

    def record_graph(self, function: Replay) -> Replay:
        # torch.cuda.graph is not used, because it would wait for the other runs' streams.
        graph, index, gc_was_enabled = torch.cuda.CUDAGraph(), len(self._graphs), gc.isenabled()
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        random_state = generator.clone_state()
        gc.disable()  # a finalizer that calls CUDA would invalidate the capture
        try:
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            output = function()
            graph.capture_end()
        except BaseException as error:
            self._abort_capture(graph)
            generator.graphsafe_set_state(random_state)  # the former state stays in capture mode
            if isinstance(error, RuntimeError) and not isinstance(error, torch.OutOfMemoryError):
                raise CaptureError(_describe_error(error)) from error
            raise
        finally:
            if gc_was_enabled:
                gc.enable()
        self._graphs.append((graph, output))

        def replay() -> Tensor:
            graph, output = self._graphs[index]  # by index, so that `release_graphs` drops the last reference
            graph.replay()
            return output

        return replay

    def _abort_capture(self, graph: torch.cuda.CUDAGraph) -> None:
        with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
            graph.capture_end()
        with suppress(RuntimeError):  # a failed `capture_end` leaves the allocator recording
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), self._pool)
        self._graphs.append((graph, torch.empty(0)))  # destroying it would free the stream's cuBLAS workspace

    def release_graphs(self) -> None:
        self._graphs.clear()


def find_capture_obstacle(run_trial: Callable[[], None], model: nn.Module) -> str | None:
    """Return why replaying the step that `run_trial` runs would fail or differ from running it, or None."""
    before, sync_debug_mode = snapshot_host_state(model), torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        run_trial()
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        return _describe_error(error)
    finally:
        torch.cuda.set_sync_debug_mode(sync_debug_mode)
    changed = [name for name, value in snapshot_host_state(model).items() if before.get(name) != value]
    return f"a step changes {changed[0]}, which a replay would not do" if changed else None


def snapshot_host_state(model: nn.Module) -> dict[str, Any]:
    """Return the host's random states and the modules' Python attributes, by description."""
    state: dict[str, Any] = {
        "torch's CPU random state": torch.get_rng_state().numpy().tobytes(),
        "the state of `random`": random.getstate(),
        "NumPy's random state": pickle.dumps(np.random.get_state()),
    }
    for module in model.modules():
        for name, value in vars(module).items():
            if isinstance(value, int | float | str | list):
                key = f"`{type(module).__name__}.{name}`"
                state[key] = [*state.get(key, []), len(value) if isinstance(value, list) else value]
    return state


def _describe_error(error: BaseException) -> str:
    """The first line of the message, and the innermost frame outside torch."""
    torch_directory = Path(torch.__file__).parent
    frames = [f for f in traceback.extract_tb(error.__traceback__) if torch_directory not in Path(f.filename).parents]
    return f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: {str(error).splitlines()[0]}"
