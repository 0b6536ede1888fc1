"""What a run leaves besides its weights: enough to evaluate it and to say how it was made. No torch."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self
from zipfile import BadZipFile

import numpy as np
from pydantic import ConfigDict

from qa.config.run import RunConfig
from qa.config.types import omit_default
from qa.data.summary import DataSummary
from qa.errors import UserError
from qa.files import write_bytes
from qa.scoring.predictions import Predictions
from qa.stored import StoredModel

SCORED_SPLITS = ("dev", "test")
RECORD, PREDICTIONS, WEIGHTS = "record.json", "predictions.npz", "weights.safetensors"
PREDICTION_KEYS = ("spans", "scores", "null_scores", "argmaxes")


class CurvePoint(StoredModel):
    """One evaluation. A run that selects its checkpoint by another metric also has `dev_<metric>`."""

    model_config = ConfigDict(extra="allow")

    step: int
    examples: int
    seconds: float
    peak_memory_mb: int
    train_loss: float
    dev_loss: float
    dev_em: float
    dev_f1: float
    dev_best_f1: float
    train_f1: float

    def get_dev_score(self, metric: str) -> float:
        return getattr(self, f"dev_{metric}")


class Hardware(StoredModel):
    device: str
    threads: int
    precision: Literal["bfloat16", "float32"]
    system: str
    # On a GPU: the kernels and how they were launched.
    execution: str | None = omit_default(None)


class BackendCode(StoredModel):
    name: str  # a package of qa/backends
    code: str  # its hash


class CarryOver(StoredModel):
    """One use of `qa carry-over`: the code that the run was current under before it."""

    revision: str
    code: str
    fingerprint: str
    replayed_on: Hardware


class RunRecord(StoredModel):
    """record.json. docs/formats.md describes its keys."""

    format: Literal[1] = 1
    fingerprint: str
    code: str
    backend: BackendCode | None = omit_default(None)  # absent from older records
    carried_over: list[CarryOver] = omit_default([])
    config: RunConfig
    seed: int
    data: DataSummary
    training_examples: int
    parameters: int
    versions: dict[str, str]
    hardware: Hardware
    training_seconds: float
    total_seconds: float
    peak_memory_mb: int
    chosen_step: int
    dev_threshold: float
    auto_span_tokens: int | None = omit_default(None)
    curve: list[CurvePoint]
    sha256: dict[str, str]  # of the run's other files, by name

    @classmethod
    def load(cls, directory: Path) -> Self:
        if not (directory / RECORD).exists():
            raise UserError(f"{directory} holds no finished run. Run `dvc repro`.")
        return cls.read_file(directory / RECORD)

    def get_span_limit(self) -> int:
        limit = self.auto_span_tokens or self.config.recipe.max_span_tokens
        assert limit != "auto"
        return limit

    def get_chosen_point(self) -> CurvePoint:
        return next(point for point in self.curve if point.step == self.chosen_step)


def save_predictions(directory: Path, predictions: Mapping[str, Predictions]) -> None:
    arrays = {f"{split}.{key}": getattr(part, key) for split, part in predictions.items() for key in PREDICTION_KEYS}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    write_bytes(directory / PREDICTIONS, buffer.getvalue())


def load_predictions(directory: Path) -> dict[str, Predictions]:
    """By split."""
    try:
        with np.load(directory / PREDICTIONS, allow_pickle=False) as arrays:
            return {
                split: Predictions(**{key: arrays[f"{split}.{key}"] for key in PREDICTION_KEYS})
                for split in SCORED_SPLITS
            }
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise UserError(f"{directory / PREDICTIONS} is damaged. Delete {directory} and run `dvc repro`.") from error
