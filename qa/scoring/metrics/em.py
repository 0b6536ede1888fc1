"""Exact match, as the official SQuAD script defines it."""

import numpy as np

from qa.scoring.metric import Metric
from qa.scoring.scored import EM, ScoredPredictions


class ExactMatch(Metric):
    label, in_scores_table, is_percentage, order = "EM", True, True, 0

    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        return scored.scores[:, EM]
