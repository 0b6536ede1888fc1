"""Features that match the passage with the question before the encoder, after DrQA (Chen et al. 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qa import kernels
from qa.config.model import ReaderConfig
from qa.data.prepared import CAPITALISED, LOWER_FORM, STEM, UPPER_CASE
from qa.model.inputs import Inputs, hide_padding
from qa.model.linear import Linear
from qa.model.slots import Layer, LayerSizes, ReaderState

_FEATURE_COUNT = 6


class Config(ReaderConfig):
    word_features: bool = False
    aligned_question: bool = False


class Matching(Layer):
    """Appends to each token's embedding x, on both sides since they share the encoder:

    `word_features`: whether the other side has the word as spelt, in lower case, and by its stem; the log of
    its count in its own text; and whether it is capitalised, or all upper case.
    `aligned_question`: Σ_j softmax_j(ReLU(W x)·ReLU(W y_j)) y_j over the other side's embeddings y.
    """

    slot = "embedding"

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        self.features = config.word_features
        self.aligner = Linear(sizes.input, config.hidden_size) if config.aligned_question else None
        self.output_size = sizes.input * (1 + config.aligned_question) + _FEATURE_COUNT * config.word_features

    def forward(self, passage: Tensor, question: Tensor, state: ReaderState) -> list[Tensor]:
        """Both [B, ·, sizes.input] → both [B, ·, output_size]."""
        sides, masks = [[passage], [question]], (state.passage_mask, state.question_mask)
        if self.aligner:
            scores = kernels.bmm(F.relu(self.aligner(passage)), F.relu(self.aligner(question)).mT)  # [B, N, M]
            sides[0].append(kernels.bmm(hide_padding(scores, masks[1][:, None]).softmax(2), question))
            sides[1].append(kernels.pool(hide_padding(scores, masks[0][..., None]).softmax(1), passage))
        if self.features:
            for side, features in zip(sides, _compute_features(state.inputs, masks), strict=True):
                side.append(features.to(passage.dtype))
        return [torch.cat(side, 2) for side in sides]


def _compute_features(inputs: Inputs, masks: tuple[Tensor, Tensor]) -> list[Tensor]:
    words = inputs.expand_to_questions(inputs.passages), inputs.questions
    cases = inputs.expand_to_questions(inputs.passage_cases), inputs.question_cases
    both = masks[0][..., None] & masks[1][:, None]
    forms = [words, *([inputs.traits[:, kind][side] for side in words] for kind in (LOWER_FORM, STEM))]
    same = [(passage[..., None] == question[:, None]) & both for passage, question in forms]  # each [B, N, M]
    features = []
    for side, case, other in zip(words, cases, (2, 1), strict=True):
        columns = [*(match.any(other) for match in same), kernels.count_occurrences(side, len(inputs.traits)).log()]
        features.append(torch.stack([*columns, case == CAPITALISED, case == UPPER_CASE], 2))
    return features
