"""A study's data as memory-mapped arrays. Training needs nothing else."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import ujson

from qa.config.types import ENGLISH
from qa.data.summary import DataSummary

PADDING, NULL, SPECIAL_WORDS = 0, 1, 2  # the first word ids, and their number
UNKNOWN_CHARACTER, ALPHABET_SIZE = 1, 256  # character 0 is padding
CAPITALISED, UPPER_CASE = 1, 2  # a token's case; otherwise 0
LOWER_FORM, STEM, RANK = range(3)  # the columns of a word's traits
CORPUS_ARRAYS = ("tokens", "offsets", "cases", "vectors", "characters", "traits")  # the names of their .npy files
EXTRA_TESTS = "tests"  # a subdirectory, with a data set for each of them

# A passage or a question is a run of the corpus's tokens. The answer counts from the passage's first token,
# includes its last, and is (−1, −1) where there is none.
EXAMPLE = np.dtype(
    [(name, np.int32) for name in ("passage", "passage_length", "question", "question_length", "start", "end")]
)


@dataclass(frozen=True)
class Corpus:
    tokens: np.ndarray  # [T] word ids
    offsets: np.ndarray  # [T, 2]: where each token starts and ends in its own text
    cases: np.ndarray  # [T], as written even where words are lower-cased
    vectors: np.ndarray  # [words, D], zero where a word has none
    characters: np.ndarray  # [words, word_characters]
    traits: np.ndarray  # [words, 3]: ids of its lower-case form and stem, and its rank in training questions or 0


@dataclass(frozen=True)
class Split:
    """Questions that are scored, in the order of their file."""

    examples: np.ndarray
    ids: list[str]
    questions: list[str]
    passages: list[str]  # one per question
    golds: list[tuple[str, ...]]
    language: str = ENGLISH

    @cached_property
    def answerable(self) -> np.ndarray:
        return np.array(list(map(bool, self.golds)))


class PreparedDataset:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.summary = DataSummary.read_file(directory / "summary.json")

    def load_tests(self) -> "dict[str, PreparedDataset]":
        """Return, by name, the data set whose split `test` is each test set: this one, and then the extra ones."""
        directories = sorted((self.directory / EXTRA_TESTS).glob("*/"))
        return {"test": self} | {directory.name: PreparedDataset(directory) for directory in directories}

    def list_files(self) -> list[Path]:
        return [path for path in self.directory.rglob("*") if path.is_file()]

    def _load_array(self, name: str) -> np.ndarray:
        return np.asarray(np.load(self.directory / f"{name}.npy", mmap_mode="c"))

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus(**{name: self._load_array(name) for name in CORPUS_ARRAYS})

    @cached_property
    def train(self) -> np.ndarray:
        return self._load_array("examples")[: self.summary.splits["train"].questions]

    @cached_property
    def text(self) -> dict[str, Any]:
        return ujson.loads((self.directory / "text.json").read_bytes())

    def get_split(self, name: str) -> Split:
        """`dev`, `test`, or `train`: the fixed sample of it that gives the training curve."""
        columns = self.text["splits"][name]
        rows, ids, questions, passages, golds = (columns[k] for k in ("rows", "ids", "questions", "passages", "golds"))
        passages = [self.text["passages"][number] for number in passages]
        return Split(
            self._load_array("examples")[rows], ids, questions, passages, list(map(tuple, golds)), self.summary.language
        )
