"""What all optimizers share: the schedule, clipping, weight decay and the EMA, on the parameters as one vector."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from qa.config.training import BaseTrainingConfig


def compute_learning_rate(recipe: BaseTrainingConfig, step: int, steps_per_epoch: int, total_steps: int) -> float:
    """At the zero-based `step`."""
    warmup_steps = int(recipe.warmup * total_steps)
    factor = {
        "constant": 1.0,
        "exponential": recipe.epoch_decay ** (step // steps_per_epoch),
        "linear": min(1.0, (total_steps - step) / (total_steps - warmup_steps)),
    }[recipe.schedule]
    return recipe.learning_rate * factor * min(1.0, (step + 1) / (warmup_steps + 1))


class Optimizer(ABC):
    """A step has two parts, so that a CUDA graph can replay the second.

    `pack_scalars` computes on the host the numbers that change between steps. `apply_gradients` reads them as tensors.
    """

    def __init__(self, model: nn.Module, recipe: BaseTrainingConfig, bfloat16: bool) -> None:
        self.model, self.recipe, self.bfloat16 = model, recipe, bfloat16
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)  # now views of it
        self.ema_weights = self.weights.clone() if recipe.ema else self.weights
        self.state = {"weights": self.weights} | ({"average": self.ema_weights} if recipe.ema else {})  # by stored key
        self._gradient = torch.zeros_like(self.weights)
        self._gradient_views = self.split_by_parameter(self._gradient)
        self._scalar_names = list(self._compute_all_scalars(recipe.learning_rate, 1))
        self.create_state()

    @abstractmethod
    def create_state(self) -> None:
        """Allocate the optimizer's vectors with `add_state`."""

    def compute_scalars(self, learning_rate: float, step: int) -> dict[str, float]:
        """Return the numbers that `update_weights` needs at the one-based `step`, besides `learning_rate`."""
        return {}

    @abstractmethod
    def update_weights(self, gradient: Tensor, scalars: Mapping[str, Tensor]) -> None:
        """Update `self.weights` in place from the clipped `gradient`."""

    def add_state(self, key: str) -> Tensor:
        """Return a zero vector of the weights' size, which checkpoints store under `key`."""
        self.state[key] = torch.zeros_like(self.weights)
        return self.state[key]

    def split_by_parameter(self, vector: Tensor) -> list[Tensor]:
        parts = vector.split([parameter.numel() for parameter in self.parameters])
        return [part.view_as(parameter) for part, parameter in zip(parts, self.parameters, strict=True)]

    def _compute_all_scalars(self, learning_rate: float, step: int) -> dict[str, float]:
        return self.compute_scalars(learning_rate, step) | {
            "learning_rate": learning_rate,
            "weight_decay_factor": 1 - learning_rate * self.recipe.weight_decay,
            "ema_rate": 1 - min(self.recipe.ema, (1 + step) / (10 + step)),
        }

    def pack_scalars(self, learning_rate: float, step: int) -> np.ndarray:
        with np.errstate(over="ignore"):  # the loop reports the divergence
            return np.array(list(self._compute_all_scalars(learning_rate, step).values()), np.float32)

    def apply_gradients(self, gradients: Sequence[Tensor], packed_scalars: Tensor) -> None:
        scalars = dict(zip(self._scalar_names, packed_scalars.unbind(), strict=True))
        torch._foreach_copy_(self._gradient_views, [gradient.contiguous() for gradient in gradients])
        norm = self._gradient.dot(self._gradient).sqrt()
        self._gradient.mul_((self.recipe.clip_norm / (norm + 1e-6)).clamp(max=1))
        if self.recipe.weight_decay:
            self.weights.mul_(scalars["weight_decay_factor"])
        self.update_weights(self._gradient, scalars)
        if self.recipe.ema:
            self.ema_weights.lerp_(self.weights, scalars["ema_rate"])

    @contextmanager
    def swap_weights(self, weights: Tensor) -> Iterator[None]:
        """The model has `weights` inside the block."""
        original = self.weights.clone()
        self.weights.copy_(weights)
        try:
            yield
        finally:
            self.weights.copy_(original)
