"""The probability that an unanswerable question has a larger margin than an answerable one, with ties as half."""

import numpy as np

from qa.scoring.metric import Metric
from qa.scoring.scored import ScoredPredictions


class Auroc(Metric):
    label, in_scores_table, order = "AUROC", False, 6

    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        """DeLong's influence values around the AUROC: their mean is the AUROC, and their variance gives its own."""
        margins, is_positive = scored.predictions.margins, ~scored.split.answerable
        if is_positive.all() or not is_positive.any():
            return np.full(len(margins), np.nan)
        positives, negatives = margins[is_positive], margins[~is_positive]
        placements = np.where(
            is_positive, _compute_share_below(margins, negatives), 1 - _compute_share_below(margins, positives)
        )
        auroc = placements[is_positive].mean()
        return auroc + (placements - auroc) * len(margins) / np.where(is_positive, len(positives), len(negatives))


def _compute_share_below(values: np.ndarray, population: np.ndarray) -> np.ndarray:
    ordered = np.sort(population)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(ordered))
