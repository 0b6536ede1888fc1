"""F1 of the best valid span, whichever `decoding` the variant is reported with."""

from dataclasses import replace

import numpy as np

from qa.scoring.metric import Metric
from qa.scoring.scored import F1, ScoredPredictions


class JointF1(Metric):
    label, in_scores_table, is_percentage, order = "joint F1", False, True, 7

    def score_questions(self, scored: ScoredPredictions) -> np.ndarray:
        return (scored if scored.decoding == "joint" else replace(scored, decoding="joint")).scores[:, F1]
