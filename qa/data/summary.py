"""The description of a prepared data set. Run records store it too. It quotes no text."""

from typing import Literal

from qa.config.types import ENGLISH, Language, omit_default
from qa.stored import StoredModel


class SourceSummary(StoredModel):
    name: str
    sha256: str
    member: str | None = None
    skipped_rows: int = omit_default(0)  # under `skip_invalid_rows`


class SplitSummary(StoredModel):
    questions: int
    unanswerable: int
    passages: int
    articles: int
    repaired_offsets: int
    questions_on_training_passages: int
    questions_on_dev_passages: int


class DataSummary(StoredModel):
    format: Literal[1] = 1
    fingerprint: str  # of the arrays and the scored text
    training_fingerprint: str | None = omit_default(None)  # the same without test; absent from older records
    synthetic: bool
    lowercase: bool
    language: Language = ENGLISH
    sources: dict[str, SourceSummary]  # by role: train, dev, test, vectors
    splits: dict[str, SplitSummary]
    words: int
    words_with_vectors: int

    def get_training_fingerprint(self) -> str:
        return self.training_fingerprint or self.fingerprint

    def has_same_training_data(self, other: "DataSummary") -> bool:
        is_identical = self.fingerprint == other.fingerprint
        return is_identical or self.get_training_fingerprint() == other.get_training_fingerprint()
