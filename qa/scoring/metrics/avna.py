"""The percentage of questions on which answering or abstaining was the correct decision."""

import numpy as np

from qa.scoring.metric import Metric
from qa.scoring.scored import ScoredPredictions


class AnswerVersusNoAnswer(Metric):
    label, in_scores_table, is_percentage, order = "AvNA", False, True, 5

    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        return 100.0 * ((scored.spans[:, 1] > 0) == scored.split.answerable)
