"""From words to the encoder's inputs."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from qa import kernels
from qa.config.run import ModelConfig
from qa.model.linear import Linear
from qa.model.slots import LayerSizes, ReaderState, Slot, WordTable


class Highway(nn.Module):
    """y = g ∘ ReLU(W_t x + b_t) + (1 − g) ∘ x, with g = σ(W_g x + b_g)."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gate, self.transform = Linear(size, size), Linear(size, size)

    def forward(self, x: Tensor) -> Tensor:
        return torch.lerp(x, F.relu(self.transform(x)), torch.sigmoid(self.gate(x)))


class Embedding(nn.Module):
    """dropout([word vector; features from the `words` slot]), then any projection to H and highway layers."""

    def __init__(self, config: ModelConfig, vector_size: int) -> None:
        super().__init__()
        self.layer_dropout = config.layer_dropout
        self.words = Slot("words", config, LayerSizes(vector_size, vector_size))
        self.size = self.words.output_size
        self.layers = nn.Sequential()
        if config.highway_layers:
            self.layers.append(Linear(self.size, config.hidden_size, bias=False))
            self.layers.extend(Highway(config.hidden_size) for _ in range(config.highway_layers))
            self.size = config.hidden_size

    def forward(self, state: ReaderState) -> tuple[Tensor, Tensor]:
        """Passages [P, N, size] and questions [B, M, size]."""
        passages, questions = state.inputs.passages, state.inputs.questions
        tokens = torch.cat([passages.flatten(), questions.flatten()])
        tables: list[WordTable] = self.words([WordTable(state.inputs.vectors)], state=state)
        rate = self.layer_dropout * self.training
        if rate or any(table.passage_rows is not None for table in tables):
            parts = []
            for values, passage_rows in tables:
                rows = tokens if passage_rows is None else torch.cat([passage_rows.flatten(), questions.flatten()])
                parts.append(kernels.lookup(values, rows, rate))
            embedded = self.layers(torch.cat(parts, 1) if len(parts) > 1 else parts[0])
        else:  # all occurrences of a word are equal, so each word is embedded once
            embedded = kernels.lookup(self.layers(torch.cat([table.values for table in tables], 1)), tokens)
        passage, question = embedded.split([passages.numel(), questions.numel()])
        return passage.unflatten(0, passages.shape), question.unflatten(0, questions.shape)
