"""What the model reads. It holds no vocabulary: each batch brings the vectors of its own words."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from qa.data.prepared import Corpus
from qa.scoring.predictions import IMPOSSIBLE


@dataclass(frozen=True)
class Inputs:
    """A `Batch` on the device."""

    vectors: Tensor  # [U, D]
    characters: Tensor  # [U, word_characters]
    traits: Tensor  # [U, 3]
    passages: Tensor
    passage_lengths: Tensor
    questions: Tensor
    question_lengths: Tensor
    passage_cases: Tensor
    question_cases: Tensor
    answers: Tensor
    passage_of: Tensor | None = None

    def expand_to_questions(self, per_passage: Tensor) -> Tensor:
        """[P, ·] → [B, ·]."""
        return per_passage if self.passage_of is None else per_passage.index_select(0, self.passage_of)


class DeviceBatchLoader:
    """Keeps the corpus's tables on the device, so that a step sends only indices."""

    def __init__(self, corpus: Corpus, device: torch.device) -> None:
        self.corpus = corpus
        self.tables = [torch.from_numpy(t).to(device) for t in (corpus.vectors, corpus.characters, corpus.traits)]

    def load_inputs(self, batch: Mapping[str, Tensor]) -> Inputs:
        """`batch` holds the arrays of `Batch.to_arrays`, on the device."""
        vectors, characters, traits = (table.index_select(0, batch["words"]) for table in self.tables)
        indices = {name: tensor for name, tensor in batch.items() if name != "words"}
        return Inputs(vectors, characters.long(), traits.long(), **indices)


def make_length_mask(lengths: Tensor, width: int) -> Tensor:
    """[B, width], true on real tokens."""
    return torch.arange(width, device=lengths.device) < lengths[:, None]


def hide_padding(scores: Tensor, mask: Tensor) -> Tensor:
    """Keeps padding out of a softmax or a max."""
    return scores + torch.where(mask, 0, IMPOSSIBLE).to(scores.dtype)
