"""From text to word ids and token spans."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, repeat
from multiprocessing import get_context
from typing import Any

import numpy as np
from spacy.attrs import IDX, LENGTH, ORTH
from spacy.tokenizer import Tokenizer
from spacy.util import get_lang_class

from qa.config.types import ENGLISH
from qa.data.prepared import CAPITALISED, EXAMPLE, SPECIAL_WORDS, UPPER_CASE
from qa.data.questions import Question
from qa.errors import UserError
from qa.processes import exit_with_parent

_UNBROKEN = re.compile(r"\S{200}")  # spaCy takes quadratic time on such a run, so it is cut there
_TEXTS_PER_WORKER = 10_000  # fewer do not repay a process


@dataclass(frozen=True)
class TokenizedText:
    words: list[str]  # by id; the special words are empty
    tokens: np.ndarray
    offsets: np.ndarray
    cases: np.ndarray
    examples: np.ndarray

    @property
    def real_words(self) -> list[str]:
        return self.words[SPECIAL_WORDS:]


@cache
def _load_tokenizer(language: str) -> Any:
    try:
        tokenizer: Any = get_lang_class(language)().tokenizer
    except ImportError as error:
        raise UserError(f"`language: {language}`: spaCy cannot tokenize it. {error}") from error
    tokenizer.vocab.lex_attr_getters = {}  # shapes, prefixes and the like are never read
    if isinstance(tokenizer, Tokenizer):
        tokenizer.max_cache_size = 10**6
    return tokenizer


def _tokenize_text(text: str, language: str) -> np.ndarray:
    if not _UNBROKEN.search(text):
        return _load_tokenizer(language)(text).to_array([ORTH, IDX, LENGTH])
    cuts = [0, *(run.end() for run in _UNBROKEN.finditer(text)), len(text)]
    pieces = [(start, _load_tokenizer(language)(text[start:end])) for start, end in pairwise(cuts) if start < end]
    return np.concatenate(
        [piece.to_array([ORTH, IDX, LENGTH]) + np.array([0, start, 0], "u8") for start, piece in pieces]
    )


def _tokenize_chunk(texts: list[str], language: str) -> tuple[np.ndarray, list[int], dict[int, str]]:
    """Every token's hash, offset and length; each text's number of tokens; and the word of each hash."""
    tokenizer = _load_tokenizer(language)
    documents = [_tokenize_text(text, language) for text in texts]
    table = np.concatenate(documents)
    return (table, list(map(len, documents)), {key: tokenizer.vocab.strings[key] for key in set(table[:, 0].tolist())})


def _tokenize_in_parallel(texts: list[str], language: str) -> list[tuple[np.ndarray, list[int], dict[int, str]]]:
    workers = min(os.cpu_count() or 1, 8, len(texts) // _TEXTS_PER_WORKER)
    if workers < 2:
        return [_tokenize_chunk(texts, language)]
    size = -(-len(texts) // workers)
    with ProcessPoolExecutor(workers, get_context("fork"), exit_with_parent) as pool:
        chunks = (texts[start : start + size] for start in range(0, len(texts), size))
        return list(pool.map(_tokenize_chunk, chunks, repeat(language)))


def tokenize_questions(questions: Sequence[Question], lowercase: bool, language: str = ENGLISH) -> TokenizedText:
    """Each distinct text is tokenised once. Whitespace is not a token."""
    texts = list({text: None for question in questions for text in (question.passage, question.text)})
    tables, counts, vocabularies = zip(*_tokenize_in_parallel(texts, language), strict=True)
    table, word_of = (np.concatenate(tables), {key: word for part in vocabularies for key, word in part.items()})
    hashes, inverse = np.unique(table[:, 0], return_inverse=True)

    ids: dict[str, int] = {}
    spelt = [word_of[key] for key in hashes.tolist()]
    by_hash = [
        -1 if word.isspace() else ids.setdefault(word.lower() if lowercase else word, len(ids) + SPECIAL_WORDS)
        for word in spelt
    ]
    tokens = np.array(by_hash, np.int32)[inverse]
    cases = np.array([UPPER_CASE if w.isupper() else CAPITALISED * w[0].isupper() for w in spelt], np.uint8)[inverse]
    kept = tokens >= 0
    offsets = table[kept, 1:].cumsum(1).astype(np.int32)
    bounds = np.concatenate([[0], kept.cumsum()[np.concatenate(counts).cumsum() - 1]]).tolist()
    runs = {text: (bounds[number], bounds[number + 1] - bounds[number]) for number, text in enumerate(texts)}

    def encode_example(question: Question) -> tuple[int, ...]:
        first, length = runs[question.passage]
        return (first, length, *runs[question.text], *_find_token_span(offsets[first : first + length], question.span))

    examples = np.array(list(map(encode_example, questions)), EXAMPLE)
    return TokenizedText([""] * SPECIAL_WORDS + list(ids), tokens[kept], offsets, cases[kept], examples)


def _find_token_span(offsets: np.ndarray, span: tuple[int, int] | None) -> tuple[int, int]:
    """The first and last token that the characters touch."""
    if span is None:
        return -1, -1
    return int(offsets[:, 1].searchsorted(span[0], "right")), int(offsets[:, 0].searchsorted(span[1])) - 1
