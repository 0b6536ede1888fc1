"""The character vocabulary and word features (lower-case id, stem id, frequency rank), fitted on training text."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np

from qa.config.data import LEARNED_WORDS, RANKED_WORDS, DataConfig
from qa.config.types import ENGLISH, Language
from qa.data.prepared import ALPHABET_SIZE, NULL, SPECIAL_WORDS, UNKNOWN_CHARACTER, Corpus
from qa.data.tokens import TokenizedText
from qa.stored import StoredModel

_STEM_CHARACTERS = 5


class Vocabulary(StoredModel):
    lowercase: bool
    word_characters: int
    alphabet: str  # the characters with an embedding of their own: those in the most training words
    question_words: list[str]  # the most frequent in training questions, in order; see `from_training_data`
    language: Language = ENGLISH

    @classmethod
    def from_training_data(cls, text: TokenizedText, examples: int, config: DataConfig) -> Self:
        """From the first `examples`. Texts are stored in order of first use, so theirs come first.

        Without pretrained vectors, words are ranked over passages too, since each ranked word gets a trained vector.
        """
        train = text.examples[:examples]
        end = max((train[part] + train[f"{part}_length"]).max() for part in ("passage", "question"))
        characters = Counter("".join(text.words[word] for word in np.flatnonzero(np.bincount(text.tokens[:end]))))
        runs = train[["question", "question_length"]].tolist()
        asked = np.bincount(np.concatenate([text.tokens[first : first + length] for first, length in runs]))
        counts, limit = (asked, RANKED_WORDS) if config.has_vectors else (np.bincount(text.tokens[:end]), LEARNED_WORDS)
        words = {text.words[word]: counts[word] for word in np.flatnonzero(counts)}
        alphabet = "".join(_list_most_frequent(characters, ALPHABET_SIZE - 2))
        return cls(
            lowercase=config.lowercase,
            word_characters=config.word_characters,
            alphabet=alphabet,
            question_words=_list_most_frequent(words, limit),
            language=config.language,
        )

    def build_corpus(self, text: TokenizedText, vectors: np.ndarray) -> Corpus:
        """`vectors` are those of `text.real_words`."""
        vectors = np.pad(vectors, ((SPECIAL_WORDS, 0), (0, 0)))
        return Corpus(
            text.tokens,
            text.offsets,
            text.cases,
            vectors,
            self.encode_characters(text.words),
            self._compute_word_features(text.words),
        )

    def encode_characters(self, words: Sequence[str]) -> np.ndarray:
        """[words, word_characters] ids of each word's beginning. The null token is one unknown character."""
        length, ids = self.word_characters, np.full(0x110000, UNKNOWN_CHARACTER, np.uint8)
        ids[list(map(ord, self.alphabet))] = np.arange(len(self.alphabet)) + 2
        points = np.array([word[:length] for word in words], f"U{length}").view(np.uint32).reshape(-1, length)
        characters = ids[points] * (np.arange(length) < np.array(list(map(len, words)))[:, None])
        characters[NULL, 0] = UNKNOWN_CHARACTER
        return characters

    def _compute_word_features(self, words: Sequence[str]) -> np.ndarray:
        ranks = {word: rank for rank, word in enumerate(self.question_words, 1)}
        lower = [word.lower() for word in words]
        stems = [(word.removesuffix("s") or word)[:_STEM_CHARACTERS] for word in lower]
        return np.array(
            [_assign_ids(lower), _assign_ids(stems), [ranks.get(word, 0) for word in words]], np.int32
        ).T.copy()


def _list_most_frequent(counts: dict[str, int], limit: int) -> list[str]:
    return sorted(counts, key=lambda text: (-counts[text], text))[:limit]


def _assign_ids(texts: list[str]) -> list[int]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(text, len(numbers)) for text in texts]
