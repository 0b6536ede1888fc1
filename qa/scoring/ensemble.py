"""Several models' predictions as one."""

from collections.abc import Sequence

import numpy as np

from qa.scoring.predictions import IMPOSSIBLE, TOP_SPANS, Predictions


def ensemble_predictions(members: Sequence[Predictions]) -> Predictions:
    """Averages each span's probability, which counts as zero in a member that does not list it."""
    spans = np.concatenate([member.spans for member in members], 1).astype(np.int64)  # [Q, K, 2]
    scores = np.concatenate([member.scores for member in members], 1).astype(float)
    rows = np.arange(len(spans))[:, None]
    order = np.argsort(spans[..., 0] << 32 | spans[..., 1], 1, kind="stable")
    spans, scores = spans[rows, order], scores[rows, order]
    first = np.insert((spans[:, 1:] != spans[:, :-1]).any(2), 0, True, 1)  # of each run of equal spans
    merged = np.full(scores.shape, IMPOSSIBLE)
    merged[first] = np.logaddexp.reduceat(scores.ravel(), np.flatnonzero(first)) - np.log(len(members))
    best = np.argsort(-merged, 1, kind="stable")[:, :TOP_SPANS]
    null = np.logaddexp.reduce([member.null_scores.astype(float) for member in members]) - np.log(len(members))
    return Predictions(spans[rows, best], merged[rows, best], null, spans[rows, best][:, 0])
