"""PointNet (Qi et al. 2017) over the question, and the 2019 report's two uses of it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qa import kernels
from qa.config.model import ReaderConfig
from qa.model.inputs import hide_padding, make_length_mask
from qa.model.linear import Linear
from qa.model.slots import Layer, LayerSizes, ReaderState


class Config(ReaderConfig):
    pointnet: bool = False
    pointnet_priming: bool = False


class PointNet(nn.Module):
    """Pointwise layers H → 2H → 4H, then the max over words, so their order is lost: [B, M, ·] → [B, 4H]."""

    def __init__(self, input_size: int, hidden: int) -> None:
        super().__init__()
        self.first, self.second = Linear(input_size, 2 * hidden), Linear(2 * hidden, 4 * hidden)

    def forward(self, question: Tensor, mask: Tensor) -> Tensor:
        return kernels.max_pool(hide_padding(self.second(F.relu(self.first(question))), mask[..., None]), 1)


class PointNetAttention(nn.Module):
    """Convolutions of width 5 and 3 over the passage, times the question's vector, projected: [B, N, 2H]."""

    def __init__(self, input_size: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Conv1d(input_size, 2 * hidden, 5, padding=2)
        self.second = nn.Conv1d(2 * hidden, 4 * hidden, 3, padding=1)
        self.projection = Linear(4 * hidden, 2 * hidden, bias=False)
        self.size = 2 * hidden

    def encode_passage(self, passage: Tensor, mask: Tensor) -> Tensor:
        """The part that is independent of the question: [P, N, ·] → [P, N, 4H]."""
        local = kernels.convolve(passage * mask[..., None], self.first)
        return kernels.convolve(F.relu(local) * mask[..., None], self.second)

    def forward(self, local: Tensor, question_vector: Tensor) -> Tensor:
        return self.projection(local * question_vector[:, None])


class Priming(Linear):
    """An RNN's initial state for both directions, from the question's vector: [B, 4H] → [B, 2H]."""

    def __init__(self, hidden: int) -> None:
        super().__init__(4 * hidden, 2 * hidden)

    def forward(self, input: Tensor) -> Tensor:
        return torch.tanh(super().forward(input))


class PointNetLayer(Layer):
    """`pointnet` appends `PointNetAttention` to G. `pointnet_priming` sets the RNNs' initial state."""

    slot = "after_attention"

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        self.question_encoder = PointNet(sizes.embedding, config.hidden_size)
        self.attention = PointNetAttention(sizes.embedding, config.hidden_size) if config.pointnet else None
        self.priming = Priming(config.hidden_size) if config.pointnet_priming else None
        self.output_size += self.attention.size if self.attention else 0

    def prepare(self, state: ReaderState) -> None:
        state.saved["pointnet"] = self.question_encoder(state.question_embedding, state.question_mask)
        if self.priming:
            state.initial_state = self.priming(state.saved["pointnet"])

    def forward(self, flow: Tensor, state: ReaderState) -> Tensor:
        if not self.attention:
            return flow
        mask = make_length_mask(state.inputs.passage_lengths, flow.shape[1])
        local = state.inputs.expand_to_questions(self.attention.encode_passage(state.passage_embedding, mask))
        return torch.cat([flow, self.attention(local, state.saved["pointnet"])], 2)
