"""F1 on the answerable questions, without abstaining."""

import numpy as np

from qa.scoring.metric import Metric
from qa.scoring.scored import F1, ScoredPredictions


class SpanF1(Metric):
    label, in_scores_table, is_percentage, order = "span F1", False, True, 4

    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        return np.where(scored.split.answerable, scored.answering[:, F1], np.nan)
