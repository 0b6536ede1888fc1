"""The tokens by which answers are compared: SQuAD's rules for English, and MLQA's (Lewis et al. 2020) otherwise."""

import re
import string
import unicodedata
from collections.abc import Iterable

from qa.config.types import ENGLISH

_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = {
    language: re.compile(rf"\b({'|'.join(words.split())})\b")
    for language, words in {
        ENGLISH: "a an the",
        "de": "ein eine einen einem eines einer der die das den dem des",
        "es": "un una unos unas el la los las",
        "vi": "của là cái chiếc những",
    }.items()
} | {"ar": re.compile("ال")}  # MLQA removes it wherever it occurs
# Scripts without spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED_CHARACTER = re.compile("([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff])")


def normalize_answer(text: str, language: str = ENGLISH) -> tuple[str, ...]:
    """Remove case, punctuation and articles. Outside English, each character of an unspaced script is a token."""
    text = text.lower().translate(_ASCII_PUNCTUATION)
    if language != ENGLISH:
        text = "".join(character for character in text if not unicodedata.category(character).startswith("P"))
        text = _UNSPACED_CHARACTER.sub(r" \1 ", text)
    return tuple((_ARTICLES[language].sub(" ", text) if language in _ARTICLES else text).split())


def is_unspaced_text(texts: Iterable[str]) -> bool:
    """Whether most of `texts` are in a script that English tokenization cannot split."""
    matches = [3 * len(_UNSPACED_CHARACTER.findall(text)) > len(text) for text in texts]
    return 2 * sum(matches) > len(matches)
