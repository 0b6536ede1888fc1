"""The modeling layers and the two heads that point at the answer."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qa import kernels
from qa.config.run import ModelConfig
from qa.model.inputs import hide_padding
from qa.model.linear import Linear
from qa.model.rnn import BiRNN, make_uniform_parameter
from qa.model.slots import LayerSizes, ReaderState, Slot


class Head(nn.Module):
    """Logits [B, N, count] in float32. A bias would cancel in the softmax, so there is none."""

    def __init__(self, input_size: int, count: int = 1) -> None:
        super().__init__()
        self.weight = make_uniform_parameter(input_size**-0.5, count, input_size)

    def forward(self, states: Tensor) -> Tensor:
        return kernels.narrow_linear(states, self.weight)


class SpanPredictor(nn.Module):
    """With modeling layers: M = BiRNNs(x), M2 = BiRNN(M), start = w·[G; M] and end = w′·[G; M2].

    Without them: M = M2 = ReLU(W x + b), and the heads do not read G. A layer in the `before_end` slot changes the
    input of the end's BiRNN, and adds that BiRNN where there are no modeling layers.
    """

    def __init__(self, config: ModelConfig, flow_size: int, sizes: LayerSizes) -> None:
        super().__init__()
        layer_count, hidden = config.modeling_layers, config.hidden_size
        size = 2 * hidden if layer_count else hidden
        self.modeling = nn.ModuleList(BiRNN(config, size if index else sizes.input) for index in range(layer_count))
        self.blend = None if layer_count else Linear(sizes.input, hidden)
        self.flow_heads = Head(flow_size, 2) if layer_count else None
        self.start_head = Head(size)
        self.before_end = Slot("before_end", config, replace(sizes, input=size))
        self.end_rnn = BiRNN(config, self.before_end.output_size) if layer_count or len(self.before_end) else None
        end_size = 2 * hidden if self.end_rnn else size
        self.end_head = Head(end_size)
        self.after_heads = Slot("output", config, replace(sizes, input=size + end_size))

    def forward(self, flow: Tensor, states: Tensor, state: ReaderState) -> Tensor:
        """Log-probabilities [B, 2, N] of the start and the end."""
        lengths, mask, initial = state.passage_lengths, state.passage_mask, state.initial_state
        flow_logits = self.flow_heads(flow).unbind(2) if self.flow_heads else (0, 0)  # first, while G is in cache
        if self.blend:
            states = F.relu(self.blend(states))
        for layer in self.modeling:
            states, initial = layer(states, lengths, initial), None
        start = hide_padding(self.start_head(states).squeeze(2) + flow_logits[0], mask).log_softmax(1)
        state.start_log_probs, state.start_states = start, states
        if self.end_rnn:
            states = self.end_rnn(self.before_end(states, state=state), lengths)
        state.end_states = states
        end = hide_padding(self.end_head(states).squeeze(2) + flow_logits[1], mask).log_softmax(1)
        return self.after_heads(torch.stack([start, end], 1), state=state)
