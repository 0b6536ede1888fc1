"""Training and inference on a GPU, which several runs of one process can share.

Each run is a thread with its own stream and random state. It holds `HOST_LOCK` while it issues work and releases it
while it waits for its stream, so the runs' kernels overlap on the GPU and no run can affect another's results.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from qa.backends.context import HOST_LOCK, DeviceContext, Step, StepRunner
from qa.backends.cuda.graphs import CaptureError, CudaGraphRecorder, GraphedStep, find_capture_obstacle
from qa.backends.cuda.transfer import PackedArrays
from qa.backends.cuda.verification import find_fast_path_problem
from qa.data.batches import BatchSizing
from qa.errors import DeviceLostError, UserError
from qa.kernels import use_reference_backend

logger = logging.getLogger(__name__)

_OUT_OF_MEMORY_MESSAGES = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
_MIN_FAST_PATH_CAPABILITY = (8, 0)  # Triton's, and the first with bfloat16
_idle_streams: list[torch.cuda.Stream] = []  # PyTorch hands out 32 streams in turn, so two live runs could get the same


def create_cuda_context(allow_bfloat16: bool, rnn_shape: tuple[str, int] | None) -> "CudaContext":
    context = CudaContext(allow_bfloat16, fast_path=rnn_shape is not None)
    if rnn_shape is None:
        return context
    problem: str | None = "it needs compute capability 8.0 or higher"
    if torch.cuda.get_device_capability() >= _MIN_FAST_PATH_CAPABILITY:
        problem = find_fast_path_problem("cuda", *rnn_shape)
    if problem is None:
        return context
    logger.warning("Training eagerly on cuDNN, without the fast path: %s", problem)
    return CudaContext(allow_bfloat16, fast_path=False)


@contextmanager
def _override_attribute(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


class CudaContext(DeviceContext):
    evaluation_sizing = BatchSizing(passage_multiple=32, question_multiple=8, evaluation_tokens=2**16)

    def __init__(self, allow_bfloat16: bool, fast_path: bool) -> None:
        """With `fast_path`, operations use the Triton kernels and training steps are CUDA graphs."""
        super().__init__(torch.device("cuda"), allow_bfloat16 and torch.cuda.is_bf16_supported(False))
        self.use_triton = self.use_graphs = fast_path
        if fast_path:
            self.training_sizing = BatchSizing(passage_multiple=16, question_multiple=32, word_multiple=1024)
        self._stream: torch.cuda.Stream | None = None
        self._recorder = CudaGraphRecorder()

    @contextmanager
    def activate(self) -> Iterator[Self]:
        with HOST_LOCK, torch.autograd.set_multithreading_enabled(False), self._translate_errors():
            self._stream = stream = _idle_streams.pop() if _idle_streams else torch.cuda.Stream()
            generator = _get_default_generator()
            generator.graphsafe_set_state(generator.clone_state())
            try:
                with torch.cuda.stream(stream):
                    yield self
            finally:
                self._stream = None
                stream.synchronize()
                self._recorder.release_graphs()
                torch.cuda.empty_cache()
                _idle_streams.append(stream)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES):
                raise UserError(
                    f"{self.get_device_name()} is out of memory. Lower `batch_size`, or the number of runs with --jobs."
                ) from error
            try:
                torch.cuda.synchronize()
            except RuntimeError:
                raise DeviceLostError(str(error).splitlines()[0]) from error
            raise

    def synchronize(self) -> None:
        if self._stream is not None:
            event = self._stream.record_event(torch.cuda.Event(blocking=True))
            with self.release_host():
                event.synchronize()

    @contextmanager
    def release_host(self) -> Iterator[None]:
        """Inside `activate`, let other runs issue work during the block, which must not use torch."""
        cpu_state, cuda_state = torch.get_rng_state(), _get_default_generator().graphsafe_get_state()
        HOST_LOCK.release()
        try:
            yield
        finally:
            HOST_LOCK.acquire()
            torch.set_rng_state(cpu_state)
            _get_default_generator().graphsafe_set_state(cuda_state)

    @contextmanager
    def configure_kernels(self) -> Iterator[None]:
        """Deterministic algorithms, and no TF32, which cuDNN's RNNs and convolutions use by default."""
        with HOST_LOCK, ExitStack() as stack:
            stack.enter_context(_override_attribute(torch.backends.cuda.matmul, "fp32_precision", "ieee"))
            stack.enter_context(_override_attribute(torch.backends.cudnn, "allow_tf32", False))
            stack.enter_context(_override_attribute(torch.utils.deterministic, "fill_uninitialized_memory", False))
            stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode("warn")
            if not self.use_triton:
                stack.enter_context(use_reference_backend())
            yield

    def send_arrays(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        packed = PackedArrays(arrays, self.device)
        packed.upload(arrays)
        return packed.tensors

    def compile_step(self, step: Step, run_trial: Callable[[], None], model: nn.Module) -> StepRunner:
        run_eagerly = super().compile_step(step, run_trial, model)
        if self.use_graphs and (obstacle := find_capture_obstacle(run_trial, model)):
            self._disable_graphs(obstacle)
        run_graph = GraphedStep(step, self.device, self._recorder.record_graph)

        def run_step(arrays: Mapping[str, np.ndarray]) -> Tensor:
            if self.use_graphs:
                try:
                    return run_graph(arrays)
                except CaptureError as error:
                    self._disable_graphs(str(error))
            return run_eagerly(arrays)

        return run_step

    def _disable_graphs(self, reason: str) -> None:
        logger.warning("This run's steps cannot be captured in a CUDA graph, so they run eagerly: %s", reason)
        self.use_graphs = False

    def get_random_state(self) -> dict[str, Tensor]:
        return super().get_random_state() | {"random.cuda": torch.cuda.get_rng_state()}

    def set_random_state(self, state: Mapping[str, Tensor]) -> None:
        super().set_random_state(state)
        if "random.cuda" in state:  # absent from a checkpoint that a CPU wrote
            torch.cuda.set_rng_state(state["random.cuda"])

    def get_execution_path(self) -> str:
        return f"{'triton' if self.use_triton else 'cudnn'}-{'graphs' if self.use_graphs else 'eager'}"

    def get_device_name(self) -> str:
        return torch.cuda.get_device_name()


def _get_default_generator() -> torch.Generator:
    index = torch.cuda.current_device()  # first, since it initializes CUDA, which creates the generators
    return torch.cuda.default_generators[index]
