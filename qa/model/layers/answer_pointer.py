"""Conditioning the end on the start, as the 2018 report proposes."""

import torch
from torch import Tensor

from qa import kernels
from qa.config.model import ReaderConfig
from qa.model.slots import Layer, LayerSizes, ReaderState


class Config(ReaderConfig):
    answer_pointer: bool = False


class AnswerPointer(Layer):
    """[M; m; M∘m], where m is M averaged under the predicted distribution of the start."""

    slot = "before_end"

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        self.output_size = 3 * sizes.input

    def forward(self, states: Tensor, state: ReaderState) -> Tensor:
        expected = kernels.pool(state.start_log_probs.exp()[..., None], states)  # [B, 1, size]
        return torch.cat([states, expected.expand_as(states), states * expected], 2)
