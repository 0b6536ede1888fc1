"""Scoring a file of predictions against a set of questions."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qa.config.types import ENGLISH
from qa.data.predictions import read_predictions
from qa.data.questions import Question, read_questions
from qa.errors import UserError
from qa.scoring.normalization import is_unspaced_text
from qa.scoring.squad import Golds, score_answers

logger = logging.getLogger(__name__)


def read_gold_questions(path: Path) -> list[Question]:
    questions = read_questions(path, "texts")
    if not any(question.answers for question in questions):
        raise UserError(f"No question of {path} has an answer. It is unlabelled, so it cannot give a score.")
    return questions


def infer_language(path: Path, questions: Sequence[Question]) -> str:
    if not is_unspaced_text(question.text for question in questions[:1000]):
        return ENGLISH
    logger.warning("%s is in a script without spaces, so it is scored by character. A study must set `language`.", path)
    return "zh"


def read_answers(path: Path, question_ids: Sequence[str]) -> list[str | None]:
    """Return the prediction for each of `question_ids`, or None where the file has none."""
    predictions = read_predictions(path)
    missing = [identifier for identifier in question_ids if identifier not in predictions]
    if len(missing) == len(question_ids):
        raise UserError(f"{path} answers none of the questions, such as {missing[0]}.")
    if missing:
        message = "%s: %d of %d questions have no prediction and score 0, such as %s."
        logger.warning(message, path, len(missing), len(question_ids), missing[0])
    if extra_count := len(predictions) - len(question_ids) + len(missing):
        logger.warning("%s: %d predictions are for other questions, and are ignored.", path, extra_count)
    return list(map(predictions.get, question_ids))


def score_prediction_file(path: Path, question_ids: Sequence[str], golds: Golds, language: str) -> np.ndarray:
    """[questions, 2]: exact match and F1."""
    return score_answers(read_answers(path, question_ids), golds, language)
