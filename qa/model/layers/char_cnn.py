"""The character CNN (Kim 2014), with kernels side by side or stacked."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qa import kernels
from qa.config.model import CharCNN, ReaderConfig
from qa.data.prepared import ALPHABET_SIZE
from qa.model.slots import Layer, LayerSizes, ReaderState, WordTable


class Config(ReaderConfig):
    char_cnn: CharCNN | None = None


class CharacterCNN(Layer):
    """max over positions of ReLU(convolution(characters)): [U, word_characters] → [U, size].

    Padding embeds as zero, and a window counts only if it starts on a real character.
    """

    slot = "words"
    is_convolutional = True  # so that Muon gives the embedding the convolutions' learning rate

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        cnn = config.char_cnn
        assert cnn is not None
        self.stacked = cnn.stacked
        standard_deviation = 0.1 if config.starter_initialization else 1
        self.embedding = nn.Parameter(standard_deviation * torch.randn(ALPHABET_SIZE - 1, cnn.size))
        inputs = [cnn.size, *cnn.filters[:-1]] if cnn.stacked else [cnn.size] * len(cnn.widths)
        self.convolutions = nn.ModuleList(map(nn.Conv1d, inputs, cnn.filters, cnn.widths))
        self.output_size += cnn.filters[-1] if cnn.stacked else sum(cnn.filters)

    def forward(self, tables: list[WordTable], state: ReaderState) -> list[WordTable]:
        return [*tables, WordTable(self.embed_words(state.inputs.characters))]

    def embed_words(self, characters: Tensor) -> Tensor:
        embedding = F.pad(self.embedding, (0, 0, 1, 0))
        if not self.stacked:
            layers = (kernels.convolve_and_pool(characters, embedding, *c.parameters()) for c in self.convolutions)
            return torch.cat(list(layers), 1)
        states = kernels.lookup(embedding, characters.flatten()).unflatten(0, characters.shape)  # [U, L, E]
        for convolution in self.convolutions:
            states = F.relu(kernels.convolve(states, cast(nn.Conv1d, convolution)))
        return kernels.max_pool(states * (characters[:, : states.shape[1], None] > 0), 1)
