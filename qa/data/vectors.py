"""Word vectors from GloVe or fastText text (plain, gzipped or in a zip), or from a spaCy directory or wheel."""

import hashlib
import io
import logging
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import srsly
from spacy.strings import get_string_id

from qa.errors import UserError
from qa.files import ZIP_MAGIC, check_expansion, has_magic, open_bytes

logger = logging.getLogger(__name__)

GENERATED_VECTOR_SIZE = 100


def list_spellings(word: str) -> tuple[str, ...]:
    """The order in which a word is looked up."""
    return word, word.lower(), word.capitalize(), word.upper()


def lookup_vectors(words: Sequence[str], path: Path, member: str | None = None) -> np.ndarray:
    """[words, D], zero for a word that has no vector in any spelling."""
    requested = {spelling for word in words for spelling in list_spellings(word)}
    found: dict[str, np.ndarray] = {}
    if is_spacy_source(path):
        rows, matrix = read_spacy(path)
        found, size = (
            {word: matrix[rows[key]] for word in requested if (key := get_string_id(word)) in rows},
            matrix.shape[1],
        )
    else:
        for word, values in read_text_rows(path, member, {word.encode() for word in requested}):
            size = len(found.setdefault(word, values))  # a word's first row counts
    table = np.zeros((len(words), size), np.float32)
    for row, word in zip(table, words, strict=True):
        row[:] = next((found[spelling] for spelling in list_spellings(word) if spelling in found), 0)
    return table


def is_spacy_source(path: Path) -> bool:
    if not has_magic(path, ZIP_MAGIC):
        return path.is_dir() or path.suffix == ".whl"
    with _report_damaged_archive(path), zipfile.ZipFile(path) as archive:
        return path.suffix == ".whl" or any(name.endswith("/vocab/key2row") for name in archive.namelist())


def generate_vectors(words: Sequence[str]) -> np.ndarray:
    """[words, D] initial vectors for a study without `vectors`. Each depends on its word alone, on every machine."""
    content = b"".join(hashlib.shake_128(word.encode()).digest(GENERATED_VECTOR_SIZE) for word in words)
    levels = np.frombuffer(content, np.uint8).reshape(-1, GENERATED_VECTOR_SIZE).astype(np.float32)
    return (levels - 127.5) / 256  # uniform in ±0.5, near the scale of GloVe


@contextmanager
def _report_damaged_archive(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is damaged: {error}") from error


def read_spacy(path: Path) -> tuple[dict[int, int], np.ndarray]:
    """The row of each word's hash, and the matrix. Reading their two files is far quicker than loading the pipeline."""
    with _report_damaged_archive(path):
        return _read_spacy(path)


def _read_spacy(path: Path) -> tuple[dict[int, int], np.ndarray]:
    candidates: Iterator[Path | zipfile.Path]
    if path.is_dir():
        candidates = chain.from_iterable(path.glob(f"{'*/' * depth}vocab/key2row") for depth in range(3))
    else:
        wheel = zipfile.ZipFile(path)
        candidates = (zipfile.Path(wheel, name) for name in wheel.namelist() if name.endswith("/vocab/key2row"))
    keys = next(candidates, None)
    rows = srsly.msgpack_loads(keys.read_bytes()) if keys else None
    if not (keys and rows):
        raise UserError(f"{path} is not a spaCy pipeline with vectors, such as en_core_web_lg.")
    with (keys.parent / "vectors").open("rb") as file:  # type: ignore[operator]
        return rows, np.load(file)


@contextmanager
def _open_lines(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    if not has_magic(path, ZIP_MAGIC):
        with open_bytes(path) as file:
            yield file
        return
    with _report_damaged_archive(path), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        matches = names if len(names) == 1 and not member else [n for n in names if member in (n, Path(n).name)]
        if not matches:
            raise UserError(f"{path} holds {', '.join(names)}. Name one as the source's `member` in params.yaml.")
        check_expansion(path, archive.getinfo(matches[0]).file_size)
        with archive.open(matches[0]) as file:
            yield io.BufferedReader(file, 2**20)  # type: ignore[type-var]


def read_text_rows(
    path: Path, member: str | None, requested: set[bytes] | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield words with their vectors. A word may hold spaces, so it is whatever precedes the row's last D fields.

    With `requested`, other rows after the first are not parsed, and a malformed requested row is an error. Without it
    malformed rows are skipped, so that a file that trained a model can always serve it.
    """
    size, expected_count, row_count, skipped_count, has_vector = 0, 0, 0, 0, False
    with _open_lines(path, member) as lines:
        for number, line in enumerate(lines, 1):
            if (
                has_vector
                and requested is not None
                and (space := line.find(b" ")) > 0
                and line[:space] not in requested
            ):
                row_count += 1
                skipped_count += not (line[:space].isascii() or _is_utf8(line[:space]))
                continue
            fields = line.removeprefix(b"\xef\xbb\xbf" if number == 1 else b"").split()
            if not fields:
                continue
            if not size and len(fields) == 2 and all(map(bytes.isdigit, fields)):  # word2vec's and fastText's header
                expected_count, size = map(int, fields)
                continue
            row_count, size = row_count + 1, size or _count_trailing_numbers(fields[1:])
            if not has_vector and not _is_utf8(line.partition(b" ")[2]):
                raise UserError(f"{path} is binary. Convert it to text, with gensim's `save_word2vec_format`.")
            if not has_vector and b"\r" in line.strip():
                raise UserError(f"{path}, line {number}: its lines end in a bare CR. Save it with LF or CRLF.")
            word, values = b" ".join(fields[:-size]), _parse_vector(fields, size)
            if values is None and (requested is not None or not has_vector):
                raise UserError(f"{path}, line {number}: expected a word and {size} finite numbers.")
            if values is None or not _is_utf8(word):
                skipped_count += 1
                continue
            has_vector = True
            yield word.decode(), values
    if not has_vector:
        raise UserError(f"{path} holds no vectors.")
    if row_count < expected_count:
        raise UserError(f"{path} is truncated: it has {row_count:,} rows, and its header says {expected_count:,}.")
    if skipped_count:
        logger.warning("%s: skipped %d rows that are malformed or not UTF-8.", path, skipped_count)


def _parse_vector(fields: list[bytes], size: int) -> np.ndarray | None:
    """None unless `fields` are a word and then exactly `size` finite numbers."""
    try:
        values = np.array(fields[-size:], np.float32)
    except ValueError:
        return None
    is_valid = 0 < size < len(fields) and math.isfinite(values.sum()) and not _count_trailing_numbers(fields[1:-size])
    return values if is_valid else None


def _is_utf8(text: bytes) -> bool:
    return text.decode(errors="ignore").encode() == text


def _count_trailing_numbers(fields: list[bytes]) -> int:
    for count, field in enumerate(reversed(fields)):
        try:
            float(field)
        except ValueError:
            return count
    return len(fields)
