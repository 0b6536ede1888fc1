"""Exact match and F1 as the official SQuAD 2.0 script defines them, on a 0–100 scale."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qa.config.types import ENGLISH
from qa.scoring.normalization import normalize_answer

Golds = Sequence[tuple[str, ...]]  # each question's reference answers; none where it is unanswerable


def _compute_f1(predicted: tuple[str, ...], gold: tuple[str, ...]) -> float:
    if predicted == gold:
        return 1.0
    shared = (Counter(predicted) & Counter(gold)).total()
    return 2 * shared / (len(predicted) + len(gold))


@lru_cache(maxsize=2**19)  # runs mostly agree, so a report scores the same answers many times
def score_answer(prediction: str, golds: tuple[str, ...], language: str = ENGLISH) -> tuple[float, float]:
    """Exact match and F1 against the best reference. References that normalise to nothing are ignored."""
    references = {words for gold in golds if (words := normalize_answer(gold, language))} or {()}
    predicted = normalize_answer(prediction, language)
    return 100.0 * (predicted in references), 100.0 * max(_compute_f1(predicted, words) for words in references)


def score_answers(predictions: Sequence[str | None], golds: Golds, language: str = ENGLISH) -> np.ndarray:
    """[questions, 2]: exact match and F1. A missing prediction (None) scores zero."""
    pairs = zip(predictions, golds, strict=True)
    scores = [(0.0, 0.0) if answer is None else score_answer(answer, gold, language) for answer, gold in pairs]
    return np.array(scores).reshape(len(golds), 2)


def compute_official_scores(
    predictions: Sequence[str | None], golds: Golds, language: str = ENGLISH
) -> dict[str, float]:
    """The official script's keys, and AvNA: how often answering or abstaining was the right move."""
    given = np.array([prediction is not None for prediction in predictions])
    scores = score_answers(predictions, golds, language)
    answerable = np.array([bool(gold) for gold in golds])
    result: dict[str, float] = {}
    for prefix, chosen in (("", np.ones_like(answerable)), ("HasAns_", answerable), ("NoAns_", ~answerable)):
        if chosen.any():
            result[f"{prefix}exact"], result[f"{prefix}f1"] = scores[chosen].mean(0).tolist()
            result[f"{prefix}total"] = int(chosen.sum())
    answered = np.array([bool(prediction and prediction.strip()) for prediction in predictions])
    result["AvNA"] = 100 * float(np.mean((answered == answerable) & given))
    return result


def find_best_threshold(margins: np.ndarray, answering: np.ndarray, abstaining: np.ndarray) -> tuple[float, float]:
    """The threshold with the best mean score when questions whose margin exceeds it abstain, and that score.

    It lies midway between two margins. Of equally good ones it is the nearest to zero.
    """
    values, group = np.unique(margins, return_inverse=True)
    totals = abstaining.sum() + np.concatenate([[0], np.bincount(group, answering - abstaining).cumsum()])
    edges = np.concatenate([[values[0] - 2], values, [values[-1] + 2]]).astype(float)
    candidates = ((edges[:-1] + edges[1:]) / 2)[totals >= totals.max() - 1e-9]
    return float(candidates[np.abs(candidates).argmin()]), float(totals.max() / len(margins))
