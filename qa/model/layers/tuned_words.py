"""Fine-tuning the vectors of the most frequent question words, after DrQA (Chen et al. 2017)."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import nn

from qa import kernels
from qa.config.data import LEARNED_WORDS
from qa.config.model import ReaderConfig
from qa.config.types import NonNegativeInt
from qa.data.prepared import RANK
from qa.model.slots import Layer, LayerSizes, ReaderState, WordTable


class Config(ReaderConfig):
    tuned_words: Annotated[NonNegativeInt, Field(le=LEARNED_WORDS)] = 0


class TunedWords(Layer):
    """Adds a trained offset to the frozen vector of each of the `tuned_words` most frequent in training questions."""

    slot = "words"
    order = -1

    def __init__(self, config: Config, sizes: LayerSizes) -> None:
        super().__init__(config, sizes)
        self.offsets = nn.Parameter(torch.zeros(config.tuned_words, sizes.vectors))

    def forward(self, tables: list[WordTable], state: ReaderState) -> list[WordTable]:
        ranks = state.inputs.traits[:, RANK]
        offsets = kernels.lookup(F.pad(self.offsets, (0, 0, 1, 0)), ranks * (ranks <= len(self.offsets)))
        return [WordTable(tables[0].values + offsets), *tables[1:]]
