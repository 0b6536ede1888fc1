"""A run's predictions for the test sets that it was not trained beside. No torch.

predictions.npz has dev, and test as it was when the run was trained. A changed test set and each of `extra_tests` has
a file of its own, which names the weights and the data that it came from.
"""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from qa.data.summary import DataSummary
from qa.errors import UserError
from qa.files import write_bytes
from qa.runs.record import PREDICTION_KEYS, WEIGHTS, RunRecord, load_predictions
from qa.scoring.predictions import Predictions

FORMAT = 1
FILE_PATTERN = "predictions-*.npz"


def get_test_predictions_path(directory: Path, test_name: str) -> Path:
    return directory / FILE_PATTERN.replace("*", test_name)


def is_in_record(record: RunRecord, summary: DataSummary) -> bool:
    """Whether the run's predictions.npz has the test set of `summary`."""
    return record.data.fingerprint == summary.fingerprint


def _get_identity(record: RunRecord, summary: DataSummary) -> dict[str, Any]:
    return {"format": FORMAT, "weights": record.sha256[WEIGHTS], "data": summary.fingerprint}


def save_test_predictions(path: Path, predictions: Predictions, record: RunRecord, summary: DataSummary) -> None:
    buffer, arrays = io.BytesIO(), {key: getattr(predictions, key) for key in PREDICTION_KEYS}
    np.savez_compressed(buffer, **arrays, **_get_identity(record, summary))
    write_bytes(path, buffer.getvalue())


def try_load_test_predictions(path: Path, record: RunRecord, summary: DataSummary) -> Predictions | None:
    """Return None if the file is missing, damaged, or from other weights or data."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if any(arrays[key].item() != value for key, value in _get_identity(record, summary).items()):
                return None
            return Predictions(**{key: arrays[key] for key in PREDICTION_KEYS})
    except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
        return None


def load_run_predictions(
    run_directory: Path, tests_directory: Path, record: RunRecord, tests: Mapping[str, DataSummary]
) -> dict[str, Predictions]:
    """Return those of dev and of each of `tests`, by name."""
    predictions = load_predictions(run_directory)
    for name, summary in tests.items():
        if not is_in_record(record, summary):
            path = get_test_predictions_path(tests_directory, name)
            if (loaded := try_load_test_predictions(path, record, summary)) is None:
                raise UserError(f"{path} is missing, damaged or from another run or test set. Run `dvc repro`.")
            predictions[name] = loaded
    return predictions
