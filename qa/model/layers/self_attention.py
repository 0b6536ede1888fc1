"""R-Net's self-matching attention, as the 2019 report simplifies it."""

import torch
from torch import Tensor

from qa import kernels
from qa.config.model import ReaderConfig
from qa.model.inputs import hide_padding
from qa.model.linear import Linear
from qa.model.rnn import BiRNN, make_uniform_parameter
from qa.model.slots import Layer, LayerSizes, ReaderState


class Config(ReaderConfig):
    self_attention: bool = False


class SelfAttention(Layer):
    """v = BiRNN(G); s(t, j) = w·tanh(W v_j + W′ v_t); c_t = Σ_j softmax_j(s) v_j. Gives [v; c]: [B, N, 4H]."""

    slot = "before_modeling"

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        hidden = config.hidden_size
        self.rnn = BiRNN(config, sizes.input)
        self.key = Linear(2 * hidden, hidden, bias=False)
        self.query = Linear(2 * hidden, hidden, bias=False)
        self.weight = make_uniform_parameter(hidden**-0.5, hidden)
        self.output_size = 4 * hidden

    def forward(self, flow: Tensor, state: ReaderState) -> Tensor:
        lengths, mask = state.passage_lengths, state.passage_mask
        v = self.rnn(flow, lengths)
        scores = kernels.additive_scores(self.query(v), self.key(v), self.weight, lengths)  # [B, N, N]
        return torch.cat([v, kernels.bmm(hide_padding(scores, mask[:, None]).softmax(2), v)], 2)
