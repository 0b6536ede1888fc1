"""Residual dot-product self-attention, after DocQA (Clark and Gardner 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from qa import kernels
from qa.config.model import ReaderConfig
from qa.model.inputs import hide_padding
from qa.model.linear import Linear
from qa.model.rnn import BiRNN
from qa.model.slots import Layer, LayerSizes, ReaderState

_DIAGONAL_SCORE = -1e4  # below every other token's score but above padding's, for a passage of one token


class Config(ReaderConfig):
    residual_attention: bool = False


class ResidualAttention(Layer):
    """x = ReLU(W G); v = BiRNN(x); a_t = Σ_{j≠t} softmax_j(W′ v_t · W′ v_j / √H) v_j.

    Gives x + ReLU(W″ [v; a; v∘a]): [B, N, 2H].
    """

    slot = "before_modeling"
    order = 1  # after `self_attention`

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        self.output_size, self.scale = 2 * config.hidden_size, config.hidden_size**-0.5
        self.squeeze = Linear(sizes.input, self.output_size)
        self.rnn = BiRNN(config, self.output_size)
        self.key = Linear(self.output_size, config.hidden_size, bias=False)
        self.merge = Linear(3 * self.output_size, self.output_size)

    def forward(self, flow: Tensor, state: ReaderState) -> Tensor:
        lengths, mask = state.passage_lengths, state.passage_mask
        x = F.relu(self.squeeze(flow))
        v = self.rnn(x, lengths)
        keys = self.key(v)
        diagonal = _DIAGONAL_SCORE * torch.eye(flow.shape[1], dtype=keys.dtype, device=keys.device)
        scores = kernels.bmm(keys * self.scale, keys.mT) + diagonal  # [B, N, N]
        a = kernels.bmm(hide_padding(scores, mask[:, None]).softmax(2), v)
        return x + F.relu(self.merge(torch.cat([v, a, v * a], 2)))
