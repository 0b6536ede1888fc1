"""Word dropout (Gal and Ghahramani 2016), on the passage only."""

import torch

from qa.config.model import ReaderConfig
from qa.config.types import Probability
from qa.model.slots import Layer, LayerSizes, ReaderState, WordTable


class Config(ReaderConfig):
    word_dropout: Probability = 0


class WordDropout(Layer):
    """In each example, zeroes each word type's vector with probability p, and scales the rest by 1 / (1 − p)."""

    slot = "words"
    order = 1

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        self.rate = config.word_dropout

    def forward(self, tables: list[WordTable], state: ReaderState) -> list[WordTable]:
        """The table's first half is unchanged, for the question. Its row 0 is padding, which is zero."""
        if not self.training:
            return tables
        vectors, passages = tables[0].values, state.inputs.passages
        kept = torch.rand(len(passages), len(vectors), device=passages.device).gather(1, passages) >= self.rate
        table = WordTable(torch.cat([vectors, vectors / (1 - self.rate)]), (passages + len(vectors)) * kept)
        return [table, *tables[1:]]
