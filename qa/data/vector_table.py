"""A source's vectors for all its words, mapped from disk, so that a trained model can read any text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save
from spacy.strings import get_string_id

from qa.data.vectors import is_spacy_source, list_spellings, read_spacy, read_text_rows
from qa.files import write_atomically, write_bytes

MATRIX, INDEX = "vectors.f32", "vector-index.safetensors"


@dataclass(frozen=True)
class VectorTable:
    keys: np.ndarray  # spaCy's hashes of the words, sorted
    rows: np.ndarray  # each key's row
    matrix: np.ndarray

    @classmethod
    def load(cls, directory: Path) -> Self:
        index = load_file(directory / INDEX)
        matrix = np.memmap(directory / MATRIX, "<f4", "r", shape=tuple(index["shape"].tolist()))
        return cls(index["keys"], index["rows"], matrix)

    def lookup_vectors(self, words: Sequence[str]) -> np.ndarray:
        """What `qa.data.vectors.lookup_vectors` gives from the source."""
        requested = np.array([list(map(get_string_id, list_spellings(word))) for word in words], np.uint64)
        offsets = np.minimum(self.keys.searchsorted(requested), len(self.keys) - 1)
        found = self.keys[offsets] == requested
        first = offsets[np.arange(len(words)), found.argmax(1)]
        return np.where(found.any(1, keepdims=True), self.matrix[self.rows[first]], 0)


def write_table(source: Path, member: str | None, directory: Path) -> None:
    """The index goes last, so a directory that has it is complete."""
    with write_atomically(directory / MATRIX) as temporary, temporary.open("wb") as file:
        if is_spacy_source(source):
            rows, matrix = read_spacy(source)
            file.write(matrix.astype("<f4", copy=False).data)
            shape = matrix.shape
        else:
            rows, shape = {}, (0, 0)
            for word, values in read_text_rows(source, member):
                if rows.setdefault(get_string_id(word), shape[0]) == shape[0]:
                    file.write(values.astype("<f4", copy=False).data)
                    shape = shape[0] + 1, len(values)
    keys, offsets = np.fromiter(rows, np.uint64), np.fromiter(rows.values(), np.int32)
    order = keys.argsort()
    write_bytes(directory / INDEX, save({"keys": keys[order], "rows": offsets[order], "shape": np.array(shape)}))
