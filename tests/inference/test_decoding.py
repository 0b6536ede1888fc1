import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qa.inference.decoding import decode_spans
from qa.scoring.predictions import IMPOSSIBLE, TOP_SPANS

PASSAGE = "a b c d"
OFFSETS = np.array([[[0, 0], [0, 1], [2, 3], [4, 5], [6, 7]]])


def decode(log_probs, offsets, null_token, max_tokens):
    spans = decode_spans(torch.from_numpy(log_probs), null_token, max_tokens)
    return spans.to_predictions(offsets[0], np.array([int(null_token)]))


def test_decode_returns_expected_spans():
    log_probs = np.log([[[0.2, 0.1, 0.1, 0.5, 0.1], [0.3, 0.05, 0.4, 0.05, 0.2]]])
    predictions = decode(log_probs, OFFSETS, null_token=True, max_tokens=15)
    assert predictions.get_answers([PASSAGE], "joint", 0) == ["c d"]
    assert predictions.get_answers([PASSAGE], "independent", 0) == [""]  # the end is before the start
    assert predictions.margins == pytest.approx(np.log(0.06 / 0.1))
    assert predictions.get_answers([PASSAGE], "joint", -1) == [""]
    assert decode(log_probs, OFFSETS, True, max_tokens=1).get_answers([PASSAGE], "joint") == ["b"]


@given(st.integers(1, 20), st.integers(0, 5), st.integers(1, 25), st.integers(0, 999))
def test_the_top_spans_are_those_of_a_full_search(length, padding, max_tokens, seed):
    log_probs = np.random.default_rng(seed).normal(size=(1, 2, length + padding))
    log_probs[..., length:] = IMPOSSIBLE
    offsets = np.arange(length + padding)[None, :, None] + np.array([0, 1])
    spans = [(i, j) for i in range(length) for j in range(i, min(length, i + max_tokens))]
    best = sorted(spans, key=lambda s: -log_probs[0, 0, s[0]] - log_probs[0, 1, s[1]])[:TOP_SPANS]
    predictions = decode(log_probs, offsets, False, max_tokens)
    assert predictions.spans[0, : len(best)].tolist() == [[i, j + 1] for i, j in best]
    assert (predictions.scores[0, len(best) :] == IMPOSSIBLE).all()
    assert predictions.margins[0] < 0
