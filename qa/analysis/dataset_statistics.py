"""What the analysis needs of a study's data besides the text of its scored questions. It quotes nothing."""

from typing import Self

import numpy as np
from pydantic import Field

from qa.data.prepared import PreparedDataset
from qa.data.summary import DataSummary
from qa.stored import StoredModel

_HISTOGRAM_BINS = 40


class HistogramBin(StoredModel):
    kind: str
    start: int = Field(alias="from")
    width: int
    count: int


class DatasetStatistics(StoredModel):
    summary: DataSummary
    lengths: list[HistogramBin]  # the bins of the training set's histograms
    # One for each test question. Answers are measured by their first reference.
    passages: list[int]  # numbered from zero
    passage_tokens: list[int]
    answer_tokens: list[int]  # 0 where there is no answer
    answer_starts: list[int]  # in characters
    unknown_words: list[int]  # in the answer

    @classmethod
    def from_passages(cls, summary: DataSummary, passages: list[str]) -> Self:
        """For an extra test set, which has no breakdowns. `passages` has each question's."""
        numbers = {passage: number for number, passage in enumerate(dict.fromkeys(passages))}
        empty = dict.fromkeys(("lengths", "passage_tokens", "answer_tokens", "answer_starts", "unknown_words"), ())
        return cls.model_validate({"summary": summary, "passages": [numbers[text] for text in passages]} | empty)

    @classmethod
    def from_dataset(cls, data: PreparedDataset) -> Self:
        split, corpus = data.get_split("test"), data.corpus
        examples = split.examples
        tokens = np.where(split.answerable, examples["end"] - examples["start"] + 1, 0)
        unknown_before = np.concatenate([[0], np.logical_not(corpus.vectors.any(1)).take(corpus.tokens).cumsum()])
        first = examples["passage"] + np.maximum(examples["start"], 0)
        return cls(
            summary=data.summary,
            lengths=_compute_histograms(data),
            passages=np.unique(examples["passage"], return_inverse=True)[1].tolist(),
            passage_tokens=examples["passage_length"].tolist(),
            answer_tokens=tokens.tolist(),
            answer_starts=corpus.offsets[first, 0].tolist(),
            unknown_words=(unknown_before[first + tokens] - unknown_before[first]).tolist(),
        )


def _compute_histograms(data: PreparedDataset) -> list[HistogramBin]:
    """The last bin takes the longest half percent too."""
    train, corpus = data.train, data.corpus
    answered = train[train["start"] >= 0]
    _, first = np.unique(train["passage"], return_index=True)
    positions = np.concatenate(
        [np.arange(start, start + n) for start, n in train[["passage", "passage_length"]][first]]
    )
    lengths = {
        "passage tokens": train["passage_length"],
        "question tokens": train["question_length"],
        "word characters": np.diff(corpus.offsets[positions])[:, 0],
        "answer tokens": answered["end"] - answered["start"] + 1,
    }
    rows = []
    for kind, values in lengths.items():
        top = int(np.quantile(values, 0.995)) if len(values) else 0
        width = top // _HISTOGRAM_BINS + 1
        counts = np.bincount(np.minimum(values, top) // width)
        rows += [{"kind": kind, "from": n * width, "width": width, "count": int(c)} for n, c in enumerate(counts) if c]
    return list(map(HistogramBin.model_validate, rows))
