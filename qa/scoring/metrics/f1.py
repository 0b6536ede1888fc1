"""Token F1, as the official SQuAD script defines it."""

import numpy as np

from qa.scoring.metric import Metric
from qa.scoring.scored import F1, ScoredPredictions


class TokenF1(Metric):
    label, in_scores_table, is_percentage, order = "F1", True, True, 1

    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        return scored.scores[:, F1]
