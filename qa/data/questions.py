"""The one reader of question-answer files: each row checked, and each answer placed in its passage."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from qa.data.rows import Row, read_rows
from qa.errors import UserError
from qa.files import hash_json

LIMITS = {"context": 5_000_000, "question": 5_000}  # characters
_MAX_LISTED_ERRORS = 20
Labels = Literal["spans", "texts", "optional", "ignored"]


class _AnswerLocationError(UserError):
    """The answer's text has no unique offset in its passage."""


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    article: str  # its title, or a digest of the passage where there is none
    passage: str
    text: str
    answers: tuple[str, ...] | None  # empty where it is unanswerable; None where it is unlabelled
    span: tuple[int, int] | None = None  # of the first answer, in characters
    repaired_offsets: int = 0

    @property
    def is_trainable(self) -> bool:
        return self.span is not None or self.answers == ()


def read_questions(path: Path, labels: Labels = "spans") -> list[Question]:
    """Training needs `spans`, and scoring only the answers' `texts`. `optional` also accepts a file with no labels."""
    questions, errors = read_valid_questions(path, labels)
    if errors:
        raise UserError(format_row_errors(errors))
    return questions


def format_row_errors(errors: Sequence[str]) -> str:
    omitted_count = len(errors) - _MAX_LISTED_ERRORS
    return "\n".join([*errors[:_MAX_LISTED_ERRORS], *[f"And {omitted_count:,} more."] * (omitted_count > 0)])


def read_valid_questions(path: Path, labels: Labels = "spans") -> tuple[list[Question], list[str]]:
    """Return the questions, and a message for each invalid row.

    A row whose answer cannot be located can still be scored, so it is returned too, with no `span`.
    """
    questions: dict[str, Question] = {}
    errors, first_unlabelled_error = [], None
    for number, row in enumerate(read_rows(path), 1):
        name = f"{path}: question {_get_identifier(row) or f'number {number}'}"
        try:
            question = parse_question(name, row, labels)
        except UserError as error:
            errors.append(str(error))
            if not isinstance(error, _AnswerLocationError):
                continue
            question = parse_question(name, row, "texts")
        if question.answers is None and labels != "ignored":
            reason = row.get("unlabelled_reason", "has no `answers`. For an unanswerable question, give an empty list")
            first_unlabelled_error = first_unlabelled_error or f"{name} {reason}."
            if labels != "optional":
                errors.append(f"{name} {reason}.")
                continue
        if questions.setdefault(question.id, question) != question:
            errors.append(
                f"{path}: two different questions have the id {question.id}. Give each its own."
                if _get_identifier(row)
                else f"{name} repeats an earlier one with other answers. Merge them, or give each an id."
            )
    if labels == "optional" and first_unlabelled_error and any(q.answers is not None for q in questions.values()):
        errors.append(f"{first_unlabelled_error} Other questions are labelled.")
    if not questions:
        raise UserError(format_row_errors(errors) or f"{path} holds no questions.")
    return list(questions.values()), errors


def count_questions(questions: Sequence[Question]) -> dict[str, int]:
    return {
        "questions": len(questions),
        "unanswerable": sum(question.answers == () for question in questions),
        "passages": len({question.passage for question in questions}),
        "articles": len({question.article for question in questions}),
        "repaired_offsets": sum(question.repaired_offsets for question in questions),
    }


def parse_question(name: str, row: Row, labels: Labels) -> Question:
    """`name` begins each message."""
    for field in ("question", "context"):
        if (
            fault := _get_validation_error(row[field], field)
            if isinstance(row[field], str)
            else f"no text in its `{field}`"
        ):
            raise UserError(f"{name} has {fault}.")
    passage, text = row["context"], row["question"]
    identifier = _get_identifier(row) or hash_json([_hash_passage(passage), text])[:24]
    article = _hash_passage(passage) if row.get("title") in (None, "") else str(row["title"])
    answers = None if labels == "ignored" else _parse_answers(name, row)
    if not answers or labels == "texts":
        return Question(identifier, article, passage, text, None if answers is None else tuple(a for a, _ in answers))
    spans, texts, repaired_count = [], [], 0
    for index, (answer, start) in enumerate(answers):
        try:
            spans.append(_locate_answer(name, passage, answer, start))
        except _AnswerLocationError:
            if index == 0:
                raise
            texts.append(answer)  # only the first is trained on, and scoring needs no offset
        else:
            texts.append(passage[slice(*spans[-1])])
            repaired_count += spans[-1][0] != start
    return Question(identifier, article, passage, text, tuple(texts), spans[0], repaired_count)


def _get_identifier(row: Row) -> str:
    """Empty where there is none. pandas writes whole numbers as 1.0 once a column has a gap."""
    value = row.get("id")
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)


@lru_cache(maxsize=64)  # a passage is checked once, not once for each of its questions
def _get_validation_error(text: str, field: str) -> str | None:
    limit = LIMITS[field]
    if not text.strip():
        return f"no text in its `{field}`"
    if len(text if field == "context" else " ".join(text.split())) > limit:  # one SQuAD question is mostly spaces
        return f"a `{field}` of {len(text):,} characters. The limit is {limit:,}"
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return f"a broken character at position {error.start} of its `{field}`. Remove it"
    return None


@lru_cache(maxsize=64)
def _hash_passage(passage: str) -> str:
    return hash_json(passage)[:24]


def _parse_answers(name: str, row: Row) -> list[tuple[str, int | None]] | None:
    given, impossible = row.get("answers"), str(row.get("is_impossible")).lower() in ("true", "1", "1.0")
    if given is None:
        return [] if impossible else None
    try:
        if isinstance(given, dict) and isinstance(texts := given["text"], list):  # parallel lists
            pairs = list(zip(texts, given.get("answer_start") or [None] * len(texts), strict=True))
        else:
            listed = [given] if isinstance(given, dict) else [{"text": a} if isinstance(a, str) else a for a in given]
            pairs = [(answer["text"], answer.get("answer_start")) for answer in listed]
        if isinstance(given, str) or not all(isinstance(text, str | int | None) for text, _ in pairs):
            raise TypeError
        answers = [(str(text), _parse_optional_int(start)) for text, start in pairs if text is not None]
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"{name}: `answers` should list each answer's `text` and a whole `answer_start`.") from error
    answers = [(text, start) for text, start in answers if text.strip()]
    if answers and impossible:
        raise UserError(f"{name} is marked `is_impossible` but has an answer. Remove one of the two.")
    return answers


def _parse_optional_int(start: Any) -> int | None:
    is_missing = start in (None, "") or start != start  # pandas writes a missing number as NaN
    return None if is_missing else int(float(start) if isinstance(start, str) else start)


def _locate_answer(name: str, passage: str, answer: str, start: int | None) -> tuple[int, int]:
    """The answer's span. A wrong offset is repaired where only one occurrence matches it."""
    if start is not None and start >= 0 and passage.startswith(answer, start):
        return start, start + len(answer)
    plain, answer = _normalize_spaces(passage), _normalize_spaces(answer)  # a browser's selection loses no-break spaces
    if start is not None and start >= 0 and plain.startswith(answer, start):
        return start, start + len(answer)
    for spelling in (answer, answer.strip(), *(unicodedata.normalize(form, answer.strip()) for form in ("NFC", "NFD"))):
        offsets = list(_find_occurrences(plain, spelling))
        if start is not None and len(offsets) > 1:
            offsets = _match_offset_candidates(start, offsets, passage) or offsets
        if len(offsets) == 1:
            return offsets[0], offsets[0] + len(spelling)
        if offsets:
            nearest = sorted(sorted(offsets, key=lambda offset: abs(offset - (start or 0)))[:5])
            raise _AnswerLocationError(
                f"{name}: the answer {answer!r} is not at offset {start}, and could be at any of "
                f"{nearest}. Correct its `answer_start`."
            )
    raise _AnswerLocationError(f"{name}: the answer {answer!r} is not in its passage. Correct its `text`.")


@lru_cache(maxsize=64)
def _normalize_spaces(text: str) -> str:
    return re.sub(r"[^\S ]", " ", text)


def _find_occurrences(passage: str, text: str) -> Iterator[int]:
    offset = -1
    while (offset := passage.find(text, offset + 1)) >= 0:
        yield offset


def _match_offset_candidates(start: int, offsets: list[int], passage: str) -> list[int]:
    """Return the `offsets` that are within two characters of `start`, or equal to it when counted in another unit."""
    units = (
        lambda offset: len(passage[:offset].encode()),
        lambda offset: len(passage[:offset].encode("utf-16-le")) // 2,
        lambda offset: offset - passage.count("\r\n", 0, offset),
        lambda offset: offset + passage.count("\n", 0, offset),
    )
    matches = {offset for offset in offsets if abs(offset - start) <= 2}
    for unit in units:
        matches.update(
            offset for offset in offsets[bisect_left(offsets, start, key=unit) :][:1] if unit(offset) == start
        )
    return sorted(matches)
