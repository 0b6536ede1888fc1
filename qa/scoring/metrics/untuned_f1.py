"""F1 when the model abstains wherever no answer is likelier than its best span."""

import numpy as np

from qa.scoring.metric import Metric
from qa.scoring.scored import F1, ScoredPredictions


class UntunedF1(Metric):
    label, in_scores_table, is_percentage, order = "untuned F1", False, True, 3

    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        return scored.score_at_threshold(0)[:, F1]
