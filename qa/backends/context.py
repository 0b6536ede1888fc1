"""What training and inference need from a device. Each back end subclasses `DeviceContext`."""

import platform
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from qa.data.batches import DEFAULT_SIZING
from qa.runs.record import Hardware

Step = Callable[[dict[str, Tensor]], Tensor]  # from its inputs on the device to the loss
StepRunner = Callable[[Mapping[str, np.ndarray]], Tensor]  # the same, from its inputs on the host

# PyTorch's random generators and precision flags are process-wide, so one thread at a time issues work.
HOST_LOCK = threading.RLock()


class DeviceContext:
    training_sizing = evaluation_sizing = DEFAULT_SIZING

    def __init__(self, device: torch.device, bfloat16: bool) -> None:
        self.device, self.bfloat16 = device, bfloat16

    @contextmanager
    def activate(self) -> Iterator[Self]:
        """Scope one training run. Runs in other threads of this process cannot change its random state."""
        with HOST_LOCK:
            yield self

    def configure_kernels(self) -> AbstractContextManager[None]:
        """Scope a forward pass and its backward pass."""
        return nullcontext()

    def autocast(self, enabled: bool = True) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=enabled and self.bfloat16)

    def send_arrays(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        """Copy `arrays` to the device without waiting for it."""
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def synchronize(self) -> None:
        """Wait for this run's work on the device. Other runs issue theirs meanwhile."""

    def compile_step(self, step: Step, run_trial: Callable[[], None], model: nn.Module) -> StepRunner:
        """Return the fastest way to run `step`. `run_trial` runs it once and leaves the training state unchanged."""
        run_trial()
        return lambda arrays: step(self.send_arrays(arrays))

    def get_random_state(self) -> dict[str, Tensor]:
        return {"random.cpu": torch.get_rng_state()}

    def set_random_state(self, state: Mapping[str, Tensor]) -> None:
        torch.set_rng_state(state["random.cpu"])

    def describe_hardware(self) -> Hardware:
        return Hardware(
            device=self.get_device_name(),
            threads=torch.get_num_threads(),
            precision="bfloat16" if self.bfloat16 else "float32",
            system=f"{platform.system()} {platform.machine()}",
            execution=self.get_execution_path(),
        )

    def get_execution_path(self) -> str | None:
        return None

    def get_device_name(self) -> str:
        return self.device.type
