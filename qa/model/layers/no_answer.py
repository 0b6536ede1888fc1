"""A learned score for giving no answer, after DocQA (Clark and Gardner 2018)."""

import torch
import torch.nn.functional as F
from pydantic import ValidationInfo, field_validator
from torch import Tensor

from qa import kernels
from qa.config.model import ReaderConfig
from qa.model.linear import Linear
from qa.model.rnn import make_uniform_parameter
from qa.model.slots import Layer, LayerSizes, ReaderState


class Config(ReaderConfig):
    no_answer_head: bool = False

    @field_validator("no_answer_head")
    @classmethod
    def _require_null_token(cls, value: bool, info: ValidationInfo) -> bool:
        if value and not info.data.get("null_token", True):
            raise ValueError("needs `null_token: true`")
        return value


class NoAnswer(Layer):
    """Adds W′ ReLU(W [m; m2]) to the null token's two scores.

    m and m2 are the states that the heads read, averaged under the start and the end that would be predicted
    if there had to be an answer.
    """

    slot = "output"

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        hidden = config.hidden_size
        self.hidden = Linear(sizes.input, hidden)
        self.weight = make_uniform_parameter(hidden**-0.5, 2, hidden)

    def forward(self, log_probs: Tensor, state: ReaderState) -> Tensor:
        """[B, 2, N] → [B, 2, N]."""
        states = state.start_states, state.end_states
        weights = F.pad(log_probs[..., 1:].softmax(2), (1, 0))
        expected = [kernels.pool(weights[:, side, :, None], states[side]) for side in range(2)]
        scores = kernels.narrow_linear(F.relu(self.hidden(torch.cat(expected, 2))), self.weight).mT  # [B, 2, 1]
        return (log_probs + F.pad(scores, (0, log_probs.shape[2] - 1))).log_softmax(2)
