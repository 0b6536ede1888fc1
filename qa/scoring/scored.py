"""A model's predictions on one split, scored question by question."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qa.data.prepared import Split
from qa.scoring.predictions import Predictions
from qa.scoring.squad import find_best_threshold, score_answers

EM, F1 = 0, 1  # the columns of a score


@dataclass(frozen=True)
class ScoredPredictions:
    split: Split
    predictions: Predictions
    decoding: str
    threshold: float  # the model abstains where its margin exceeds this

    @cached_property
    def answering(self) -> np.ndarray:
        """[Q, 2]: the scores if it never abstained."""
        return score_answers(
            self.predictions.get_answers(self.split.passages, self.decoding), self.split.golds, self.split.language
        )

    @cached_property
    def abstaining(self) -> np.ndarray:
        """[Q, 2]: the scores if it always abstained."""
        return score_answers([""] * len(self.split.golds), self.split.golds, self.split.language)

    def score_at_threshold(self, threshold: float) -> np.ndarray:
        return np.where(self.predictions.margins[:, None] > threshold, self.abstaining, self.answering)

    @cached_property
    def scores(self) -> np.ndarray:
        return self.score_at_threshold(self.threshold)

    @property
    def abstains(self) -> np.ndarray:
        return self.predictions.margins > self.threshold

    @property
    def spans(self) -> np.ndarray:
        """[Q, 2] characters, and (0, 0) where it gives no answer."""
        spans = self.predictions.get_spans(self.decoding)
        return spans * (~self.abstains & (spans[:, 0] < spans[:, 1]))[:, None]

    def tune_threshold(self) -> tuple[float, float]:
        """Return the threshold with the best F1 on this split, and that F1."""
        return find_best_threshold(self.predictions.margins, self.answering[:, F1], self.abstaining[:, F1])
