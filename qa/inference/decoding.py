"""From start and end log-probabilities to spans, on the device that computed them."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from qa.scoring.predictions import IMPOSSIBLE, TOP_SPANS, Predictions


class TokenSpans(NamedTuple):
    """`Predictions`, with each span as its first and last token, not counting the null token."""

    spans: Tensor  # [B, TOP_SPANS, 2]
    scores: Tensor  # [B, TOP_SPANS]
    null_scores: Tensor  # [B]
    argmaxes: Tensor  # [B, 2]

    def to_predictions(self, offsets: np.ndarray, passage_starts: np.ndarray) -> Predictions:
        """`offsets` [T, 2] are the characters of each token, and `passage_starts` [B] are indices into them."""
        spans, scores, null_scores, argmaxes = (tensor.cpu().numpy() for tensor in self)
        edges = [0, 1]
        return Predictions(
            offsets[passage_starts[:, None, None] + spans, edges],
            scores,
            null_scores,
            offsets[passage_starts[:, None] + argmaxes, edges],
        )


def decode_spans(log_probs: Tensor, null_token: bool, max_tokens: int) -> TokenSpans:
    """`log_probs` [B, 2, N] is IMPOSSIBLE on padding. Joint spans have start ≤ end and at most `max_tokens` tokens."""
    null_scores = log_probs[:, :, 0].sum(1) if null_token else torch.full_like(log_probs[:, 0, 0], IMPOSSIBLE)
    log_probs = log_probs[:, :, int(null_token) :]
    width = min(max_tokens, log_probs.shape[2])
    starts, ends = F.pad(log_probs, (0, TOP_SPANS + width), value=IMPOSSIBLE).unbind(1)
    ends = ends.unfold(1, width, 1)  # [B, start, tokens − 1]
    starts = starts[:, : ends.shape[1]]

    # The top spans all begin at the starts whose own best spans are the top ones.
    rows = torch.arange(len(log_probs), device=log_probs.device)[:, None]
    firsts = (starts + ends.amax(2)).topk(TOP_SPANS).indices.sort().values
    candidates = (starts[rows, firsts, None] + ends[rows, firsts]).flatten(1)
    scores, ranks = (values[:, :TOP_SPANS] for values in candidates.sort(descending=True, stable=True))
    exists = scores >= IMPOSSIBLE / 2  # a short passage has fewer than TOP_SPANS spans
    first = firsts[rows, ranks // width]
    spans = torch.stack([first, first + ranks % width], 2) * exists[..., None]
    return TokenSpans(spans, torch.where(exists, scores, IMPOSSIBLE), null_scores, log_probs.argmax(2))
