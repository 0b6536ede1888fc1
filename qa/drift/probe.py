"""A fingerprint of behaviour: a few float32 steps through the real training loop, then real evaluation.

It is too short for rounding to grow, so it reads the same on any processor and can be held tightly.
"""

from dataclasses import fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from qa.analysis.thresholds import score_model
from qa.config.grid import Evaluation
from qa.config.run import RunConfig
from qa.data.prepared import PreparedDataset, Split
from qa.drift.readings import TOLERANCE, Readings, round_readings
from qa.runs.record import SCORED_SPLITS, load_predictions
from qa.scoring.squad import compute_official_scores, find_best_threshold
from qa.training.loop import train_run

_MIN_MARGIN = 5 * TOLERANCE  # closer calls between two spans could fall either way on another processor
_QUESTIONS = 12
_RECIPE = {
    "max_steps": 4,
    "batch_size": 8,
    "precision": "float32",
    "device": "cpu",
    "evaluations_per_epoch": 1e-9,
}
_MIN_LAYER_DROPOUT = 0.1

# Real predictions seldom turn on each rule of the metric, so these do.
_ANSWERS = [
    ("The Oss", ("oss",)),
    ("an old mill, rebuilt", ("a mill", "old mills")),
    ("mill  mill pond", ("Mill-pond", "mill pond pond")),
    ("", (".", "1874")),
    ("", ()),
    ("1874", ()),
]


class _SampledDataset(PreparedDataset):
    def get_split(self, name: str) -> Split:
        whole = super().get_split(name)
        every = slice(None, None, -(-len(whole.ids) // _QUESTIONS))
        return replace(whole, **{f.name: getattr(whole, f.name)[every] for f in fields(Split) if f.name != "language"})


def compute_regression_trace(config: RunConfig, data: PreparedDataset) -> Readings:
    """Return named lists of numbers. None replaces a near tie, which another processor could break differently."""
    dropout = max(config.model.layer_dropout, _MIN_LAYER_DROPOUT)
    model = config.model.model_copy(update={"layer_dropout": dropout})
    config = config.model_copy(update={"model": model, "recipe": config.recipe.model_copy(update=_RECIPE)})
    few = _SampledDataset(data.directory)
    with TemporaryDirectory() as scratch:
        record = train_run(config, few, 0, Path(scratch), Path(scratch, "checkpoint"), lambda *_: None)
        predictions = load_predictions(Path(scratch))

    splits = {name: few.get_split(name) for name in SCORED_SPLITS}
    scored = score_model(predictions, splits, config, Evaluation(threshold=record.dev_threshold), "joint")
    test, point = scored["test"], record.curve[-1]
    scores, margins = test.predictions.scores, test.predictions.margins
    clear_span = scores[:, 0] - scores[:, 1] > _MIN_MARGIN
    clear_dev = (-np.diff(predictions["dev"].scores[:, :2]) > _MIN_MARGIN).all()
    clear_call = clear_span & clear_dev & (np.abs(margins - test.threshold) > _MIN_MARGIN)

    def mask_unclear(clear: np.ndarray, values: np.ndarray) -> list[float | None]:
        return [value if keep else None for keep, row in zip(clear, values.tolist(), strict=True) for value in row]

    metric = compute_official_scores([answer for answer, _ in _ANSWERS], [golds for _, golds in _ANSWERS])
    cut = find_best_threshold(np.array([-2.0, -1, 1, 3]), np.array([1.0, 0, 1, 0]), np.array([0.0, 0.5, 0, 1]))
    readings = {
        "training loss": [point.train_loss],
        "dev loss": [point.dev_loss],
        "span log-probabilities": scores[:, :2].ravel().tolist(),
        "null log-probabilities": test.predictions.null_scores.tolist(),
        "spans": mask_unclear(clear_span, test.predictions.spans[:, 0]),
        "independent spans": mask_unclear(
            clear_span & (test.predictions.argmaxes == test.predictions.spans[:, 0]).all(1),
            test.predictions.argmaxes,
        ),
        "scores": mask_unclear(clear_call, test.scores),
        "metric": [*metric.values(), *cut],
    }
    return round_readings(readings)
