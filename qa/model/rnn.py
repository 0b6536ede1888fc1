"""A bidirectional RNN layer, followed by dropout."""

import torch
from torch import Tensor, nn

from qa import kernels
from qa.config.model import ReaderConfig


def make_uniform_parameter(bound: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class BiRNN(nn.Module):
    """[B, N, input_size] → [B, N, 2H], with torch.nn.LSTM's or GRU's equations and initialisation."""

    def __init__(self, config: ReaderConfig, input_size: int) -> None:
        super().__init__()
        hidden = config.hidden_size
        gates, bound = {"lstm": 4, "gru": 3}[config.rnn] * hidden, hidden**-0.5
        self.weight_ih = make_uniform_parameter(bound, 2, gates, input_size)
        self.weight_hh = make_uniform_parameter(bound, 2, gates, hidden)
        self.bias_ih = make_uniform_parameter(bound, 2, gates)
        self.bias_hh = make_uniform_parameter(bound, 2, gates)
        self.dropout, self.per_sequence = config.layer_dropout, config.sequence_dropout

    def forward(self, inputs: Tensor, lengths: Tensor, initial: Tensor | None = None) -> Tensor:
        parameters = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        rate = self.dropout * self.training
        if not (self.per_sequence and rate):
            return kernels.bidirectional_rnn(inputs, lengths, *parameters, initial, rate)
        states = kernels.bidirectional_rnn(inputs, lengths, *parameters, initial)
        return states * kernels.dropout(torch.ones_like(states[:, :1]), rate)  # one mask for all positions
