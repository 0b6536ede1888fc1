"""The hashes that identify prepared data."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from qa.data.prepared import LOWER_FORM, RANK, STEM, Corpus
from qa.files import hash_json


def hash_data(text: Any, arrays: Iterable[np.ndarray]) -> str:
    return hash_json([text, *(hashlib.sha256(np.ascontiguousarray(array).data).hexdigest() for array in arrays)])


def compute_training_fingerprint(corpus: Corpus, examples: np.ndarray, text: dict[str, Any]) -> str:
    """Hash all that training reads. `examples` are those of train and dev, whose tokens are stored first.

    Words are renumbered, since their ids also depend on the words of test.
    """
    end = max((examples[part] + examples[f"{part}_length"]).max() for part in ("passage", "question"))
    tokens, words = _renumber_by_first_use(corpus.tokens[:end])
    traits = [_renumber_by_first_use(corpus.traits[words, column])[0] for column in (LOWER_FORM, STEM)]
    splits = {name: text["splits"][name] for name in ("train", "dev")}
    passage_count = 1 + max(number for columns in splits.values() for number in columns["passages"])
    by_word = [corpus.vectors[words], corpus.characters[words], corpus.traits[words, RANK], *traits]
    by_token = [tokens, corpus.offsets[:end], corpus.cases[:end]]
    return hash_data([splits, text["passages"][:passage_count], text["lexicon"]], [examples, *by_token, *by_word])


def _renumber_by_first_use(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the new ids, and the old id of each new one."""
    first_uses = np.full(ids.max() + 1, len(ids))
    np.minimum.at(first_uses, ids, np.arange(len(ids)))
    order = first_uses.argsort(stable=True)
    return order.argsort()[ids].astype(np.int32), order[: np.count_nonzero(first_uses < len(ids))]
