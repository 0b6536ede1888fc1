"""The decoded spans of a model, and the answers that they give."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

TOP_SPANS = 5
IMPOSSIBLE = -1e9  # the log-probability of what cannot be: finite, so that differences are too


@dataclass(frozen=True)
class Predictions:
    """What evaluation needs of a model, for Q questions. A span is [start, end) in characters."""

    spans: np.ndarray  # [Q, TOP_SPANS, 2], the best first
    scores: np.ndarray  # [Q, TOP_SPANS]: log P(start) + log P(end)
    null_scores: np.ndarray  # [Q]: the same for the null span; IMPOSSIBLE without a null token
    argmaxes: np.ndarray  # [Q, 2]: the likeliest start and the likeliest end, each on its own

    @property
    def margins(self) -> np.ndarray:
        """How much likelier no answer is than the best span. The untuned rule abstains above zero."""
        return self.null_scores - self.scores[:, 0]

    def apply_threshold(self, threshold: float) -> Self:
        """With a threshold taken off the null scores, so that the untuned rule applies it."""
        return replace(self, null_scores=self.null_scores.astype(float) - threshold)

    def get_spans(self, decoding: str) -> np.ndarray:
        return self.spans[:, 0] if decoding == "joint" else self.argmaxes

    def get_answers(self, passages: Sequence[str], decoding: str, threshold: float = np.inf) -> list[str]:
        """An end before the start gives an empty answer, as abstaining does."""
        spans = np.where((self.margins > threshold)[:, None], 0, self.get_spans(decoding)).tolist()
        return [passage[start:end] for passage, (start, end) in zip(passages, spans, strict=True)]
