"""Checking that a stored model still computes the outputs that it had when it was stored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from qa.errors import UserError
from qa.scoring.predictions import Predictions
from qa.stored import StoredModel

EXPECTED_OUTPUT_COUNT = 3
_TOLERANCE = 0.01  # of a log-probability: about a thousand times the rounding error of float32 on another device


class ExpectedOutput(StoredModel):
    question: str
    context: str
    span: tuple[int, int]  # the best one, in characters
    log_probabilities: list[float]  # of no answer, and of the best spans in order

    @classmethod
    def from_predictions(cls, question: str, context: str, predictions: Predictions, index: int) -> Self:
        scores = [float(predictions.null_scores[index]), *predictions.scores[index].tolist()]
        return cls(
            question=question, context=context, span=predictions.spans[index, 0].tolist(), log_probabilities=scores
        )


def verify_outputs(directory: Path, expected: Sequence[ExpectedOutput], actual: Sequence[ExpectedOutput]) -> None:
    for before, after in zip(expected, actual, strict=True):
        scores = before.log_probabilities
        is_tie = scores[1] - scores[2] < 2 * _TOLERANCE
        if not np.allclose(scores, after.log_probabilities, rtol=0, atol=_TOLERANCE) or not (
            is_tie or before.span == after.span
        ):
            raise UserError(
                f"{directory} no longer gives its stored outputs, so the model code, the tokenizer or its files have "
                "changed since it was made. Use it with the code that trained it, or train it again."
            )
