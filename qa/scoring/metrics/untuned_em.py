"""Exact match when the model abstains wherever no answer is likelier than its best span."""

import numpy as np

from qa.scoring.metric import Metric
from qa.scoring.scored import EM, ScoredPredictions


class UntunedExactMatch(Metric):
    label, in_scores_table, is_percentage, order = "untuned EM", False, True, 2

    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        return scored.score_at_threshold(0)[:, EM]
