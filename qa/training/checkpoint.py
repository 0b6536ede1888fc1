"""The state of an unfinished run, from which it continues bit for bit."""

import logging
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from torch import Tensor

from qa.files import write_bytes
from qa.runs.fingerprint import compute_backend_code, is_backend_current
from qa.runs.record import BackendCode, CurvePoint
from qa.training.trainer import Trainer

logger = logging.getLogger(__name__)

FORMAT = "1"


class TrainingState(BaseModel):
    """The field names are stored in checkpoints."""

    examples: int = 0
    training_seconds: float = 0.0  # without evaluation
    total_seconds: float = 0.0
    loss_sum: float = 0.0  # since the last point of the curve
    loss_steps: int = 0
    curve: list[CurvePoint] = []
    best_point: int = 0  # an index into `curve`

    def get_mean_loss(self) -> float:
        return self.loss_sum / self.loss_steps if self.loss_steps else self.curve[-1].train_loss

    def format_progress(self) -> str:
        dev = f", dev F1 {self.curve[-1].dev_f1:.1f}" if self.curve else ""
        return f"loss {self.get_mean_loss():.2f}, {self.examples / self.training_seconds:.0f} examples/s{dev}"


class BestModel:
    """The EMA weights and the buffers at the evaluation with the best dev score so far."""

    def __init__(self, trainer: Trainer) -> None:
        self._optimizer = trainer.optimizer
        self._buffers = {f"best_{key}": buffer for key, buffer in trainer.get_buffers().items()}
        live = self._buffers | {"best_weights": trainer.optimizer.weights}
        self.tensors = {key: tensor.clone() for key, tensor in live.items()}

    def copy_from_model(self) -> None:
        for key, tensor in (self._buffers | {"best_weights": self._optimizer.ema_weights}).items():
            self.tensors[key].copy_(tensor)

    def copy_to_model(self) -> None:
        for key, tensor in (self._buffers | {"best_weights": self._optimizer.weights}).items():
            tensor.copy_(self.tensors[key])


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: str
    trainer: Trainer
    best_model: BestModel

    def _get_tensors(self) -> dict[str, Tensor]:
        return self.trainer.get_state() | self.best_model.tensors

    def _get_identity(self) -> dict[str, str]:
        return {"format": FORMAT, "fingerprint": self.fingerprint}

    def save(self, state: TrainingState) -> None:
        tensors = {key: tensor.cpu() for key, tensor in self._get_tensors().items()}
        metadata = self._get_identity() | {"steps": str(self.trainer.step_count), "progress": state.model_dump_json()}
        metadata["backend"] = compute_backend_code(self.trainer.context.device.type).model_dump_json()
        write_bytes(self.path, safetensors.torch.save(tensors | self.trainer.context.get_random_state(), metadata))

    def restore(self) -> TrainingState:
        """Return the initial state unless the file is intact and has this run's fingerprint."""
        if not self.path.exists():
            return TrainingState()
        try:
            with safe_open(self.path, "pt") as file:
                metadata, stored = file.metadata() or {}, {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        except SafetensorError as error:
            logger.warning("%s is damaged (%s), so this run starts again.", self.path, error)
            return TrainingState()
        backend = metadata.get("backend")  # absent from older checkpoints, whose fingerprint covers it
        is_stale = backend is not None and not is_backend_current(BackendCode.model_validate_json(backend))
        if is_stale or not self._get_identity().items() <= metadata.items():
            logger.warning("%s is from other settings, data or code, so this run starts again.", self.path)
            return TrainingState()
        for key, tensor in self._get_tensors().items():
            tensor.copy_(stored[key])
        self.trainer.context.set_random_state(stored)
        self.trainer.step_count = int(metadata["steps"])
        logger.info("Resuming from step %d.", self.trainer.step_count)
        return TrainingState.model_validate_json(metadata["progress"])
