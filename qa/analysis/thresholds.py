"""Scoring a run on each split, with the no-answer threshold taken from dev."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from qa.config.grid import Evaluation
from qa.config.run import RunConfig
from qa.data.prepared import Split
from qa.scoring.metric import get_all_metrics
from qa.scoring.predictions import Predictions
from qa.scoring.scored import F1, ScoredPredictions

_CANDIDATE_COUNT = 100
_MIN_BANDWIDTH = 1e-3


def score_model(
    predictions: Mapping[str, Predictions],
    splits: Mapping[str, Split],
    config: RunConfig,
    evaluation: Evaluation,
    decoding: str | None = None,
) -> dict[str, ScoredPredictions]:
    """By split. The threshold depends on dev alone."""
    decoding = decoding or config.recipe.decoding
    threshold = 0.0
    if config.model.null_token and evaluation.threshold != "tuned":
        threshold = evaluation.threshold
    elif config.model.null_token:
        threshold = find_smoothed_threshold(ScoredPredictions(splits["dev"], predictions["dev"], decoding, threshold))
    return {name: ScoredPredictions(split, predictions[name], decoding, threshold) for name, split in splits.items()}


def find_smoothed_threshold(dev: ScoredPredictions) -> float:
    """Return the threshold with the best smoothed F1. The raw curve is jagged near its peak, so its argmax is noisy.

    Each question's step is replaced by a sigmoid, whose scale follows Scott's rule: σ · n^(−1/5) of the margins.
    """
    margins, gains = dev.predictions.margins.astype(float), dev.answering[:, F1] - dev.abstaining[:, F1]
    bandwidth = max(float(margins.std()) * len(margins) ** -0.2, _MIN_BANDWIDTH)
    candidates = np.linspace(margins.min() - 5 * bandwidth, margins.max() + 5 * bandwidth, _CANDIDATE_COUNT)
    for _ in range(3):  # each pass searches between the neighbours of the best candidate
        best = int((expit((candidates[:, None] - margins) / bandwidth) @ gains).argmax())
        threshold = float(candidates[best])
        candidates = np.linspace(candidates[max(best - 1, 0)], candidates[min(best + 1, len(candidates) - 1)], 21)
    return threshold


def summarize_scores(scored: ScoredPredictions) -> dict[str, float]:
    """Every metric, with the threshold and the number of questions, in the column order of runs.csv."""
    means = {name: metric.compute_mean(scored) for name, metric in get_all_metrics().items()}
    leading = {"em": means["em"], "f1": means["f1"], "threshold": scored.threshold}
    return leading | means | {"questions": len(scored.split.golds)}
