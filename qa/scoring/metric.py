"""The interface of a metric. Tables, claims and checkpoint selection all read the files in qa/scoring/metrics."""

from abc import ABC, abstractmethod
from functools import cache

import numpy as np

from qa.config.plugins import METRICS
from qa.scoring.scored import ScoredPredictions


class Metric(ABC):
    label: str  # in tables
    higher_is_better = True
    is_percentage = False  # whether a study's equivalence margin, in points, applies to it
    in_scores_table = True  # whether the report's main table gets a column for it
    order = 100  # of the columns of runs.csv

    @abstractmethod
    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        """Return [Q] values whose mean is the metric. NaN excludes a question, and must depend on the split alone."""

    def compute_mean(self, scored: ScoredPredictions) -> float:
        """NaN if the metric is undefined on every question."""
        values = np.asarray(self.score_questions(scored), float)
        values = values[~np.isnan(values)]
        return float(values.mean()) if len(values) else np.nan


@cache
def get_metric(name: str) -> Metric:
    return METRICS.import_class(name, Metric)()


def is_higher_better(select_by: str) -> bool:
    return select_by == "best_f1" or get_metric(select_by).higher_is_better


def get_all_metrics() -> dict[str, Metric]:
    return {name: get_metric(name) for name in sorted(METRICS.files, key=lambda name: get_metric(name).order)}
