"""The demo's corpus and vectors, generated from a seed.

A passage states one relation about two or three subjects, so each fact has distractors and attention has to
find the right subject. It also mentions two invented names of different kinds. These have no vectors, and
only their endings tell a person from a town or a ship, so it takes characters to choose between them.
An unanswerable question asks about a relation, or a subject, that the passage does not have.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from qa.config.data import Synthetic
from qa.files import write_json, write_text

_VECTOR_SIZE = 32
_UNANSWERABLE_SHARE = 0.25
_SUBJECT_COUNTS, _SHIFTED_SUBJECT_COUNTS = [2, 3], [5, 6, 7]  # in a passage

_WORDS = {
    "person": "Ada Bruno Clara Dmitri Elena Farid Greta Hugo Imani Jonas Keiko Lucia Mateo Nadia Omar Priya",
    "town": "Ashford Brookvale Cedarton Dunmere Eastgate Fairhaven Glenrock Highmoor Ironby Larkhill Millbrook Oakley",
    "ship": "Albatross Beacon Comet Dolphin Falcon Gannet Heron Kestrel Meridian Osprey Petrel Swift",
    "epithet": "Old Young Great Little Fair Proud Brave Quiet Lucky Grand Wise Bold",
    "year": " ".join(map(str, range(1802, 1900, 4))),
    "count": "two three four five six seven eight nine twelve twenty thirty forty",
    "colour": "red blue green black white golden grey crimson",
    "goods": "wool timber salt copper grain tea silk amber paper glass",
    "field": "botany geometry music law medicine astronomy chemistry poetry",
}
_POOLS = {kind: words.split() for kind, words in _WORDS.items()}
_ENDINGS = {"person": "osek", "town": "burg", "ship": "antia"}
_MENTIONS = ["A letter names {} and {}.", "One diary mentions {} and {}.", "Old songs recall {} and {}."]
_MENTION_QUESTIONS = ["Which {} is named?", "What {} is mentioned?"]
_FILLERS = ["Few records survive.", "Accounts differ.", "Little else is known."]


@dataclass(frozen=True)
class _Relation:
    answers: list[str]  # patterns over the pools
    statements: list[str]  # what stands between the subject and the answer
    questions: list[str]


def _parse_relation(*parts: str) -> _Relation:
    return _Relation(*(part.split("|") for part in parts))


_RELATIONS = {
    "person": [
        _parse_relation("{year}", "arrived in|came in", "When did {} arrive?|In what year did {} come?"),
        _parse_relation("{town}", "governed|ruled", "Where did {} govern?|Where did {} rule?"),
        _parse_relation("{field}|{field} and {field}", "studied|taught", "What did {} study?|What was {} good at?"),
    ],
    "town": [
        _parse_relation("{person}", "elected|honoured", "Whom did {} elect?|Whom did {} honour?"),
        _parse_relation("{goods}|{goods} and {goods}", "exports|sells", "What does {} export?|What does {} sell?"),
        _parse_relation("{count} mills", "has|runs", "How many mills has {}?|How many mills does {} run?"),
    ],
    "ship": [
        _parse_relation("{year}", "sank in|foundered in", "When did {} sink?|When was {} lost?"),
        _parse_relation("{colour} {goods}|{goods}", "carried|held", "What did {} carry?|What was {} laden with?"),
        _parse_relation("{count} days|{count} weeks", "drifted|sailed", "How long was {} at sea?"),
    ],
}


def generate_corpus(config: Synthetic, unanswerable: bool, paths: dict[str, Path]) -> None:
    """Write each split as SQuAD JSON, and the vectors as GloVe text."""
    random = Random(config.seed)
    for split in ("train", "dev", "test"):
        _write_split(paths[split], split, getattr(config, split), random, unanswerable, _SUBJECT_COUNTS)
    write_text(paths["vectors"], _generate_vectors(random))
    if config.shifted:
        _write_split(paths["shifted"], "shifted", config.shifted, random, unanswerable, _SHIFTED_SUBJECT_COUNTS)


def _write_split(
    path: Path, split: str, passage_count: int, random: Random, unanswerable: bool, subject_counts: list[int]
) -> None:
    articles = [
        {"title": name, "paragraphs": [_generate_paragraph(random, name, unanswerable, subject_counts)]}
        for name in (f"{split}-{number}" for number in range(passage_count))
    ]
    write_json(path, {"version": "synthetic", "data": articles}, indent=None)


def _invent_name(random: Random, kind: str) -> str:
    stem = [random.choice(letters) for letters in ("BDFGKLMNPRSTVZ", "aeiou", "dklmnrstv", "aeiou", "lmnrs")]
    return "".join(stem) + _ENDINGS[kind]


def _generate_paragraph(random: Random, name: str, unanswerable: bool, subject_counts: list[int]) -> dict[str, Any]:
    kind, other_kind, absent_kind = random.sample(list(_RELATIONS), 3)
    count = random.choice(subject_counts) + 1
    parts = random.sample(_POOLS["epithet"], count), random.sample(_POOLS[kind], count)
    absent_subject, *subjects = map(" ".join, zip(*parts, strict=True))
    relation, absent_relation = random.sample(_RELATIONS[kind], 2)

    sentences: list[tuple[str, list[tuple[str, str]]]] = []  # each with its questions and their answers
    for subject in subjects:
        answer = re.sub(r"{(\w+)}", lambda pool: random.choice(_POOLS[pool[1]]), random.choice(relation.answers))
        question = random.choice(relation.questions).format(subject)
        sentences.append((f"{subject} {random.choice(relation.statements)} {answer}.", [(question, answer)]))
    invented = {k: _invent_name(random, k) for k in random.sample([kind, other_kind], 2)}
    mention = random.choice(_MENTIONS).format(*invented.values())
    sentences.append((mention, [(random.choice(_MENTION_QUESTIONS).format(kind), invented[kind])]))
    if random.random() < 0.3:
        sentences.append((random.choice(_FILLERS), []))
    random.shuffle(sentences)

    impossible = [
        random.choice(relation.questions).format(absent_subject),
        random.choice(_MENTION_QUESTIONS).format(absent_kind),
        *(random.choice(absent_relation.questions).format(subject) for subject in subjects),
    ]
    random.shuffle(impossible)
    passage = ""
    questions: list[dict[str, Any]] = []
    for sentence, asked in sentences:
        for question, answer in asked:
            answers = [{"text": answer, "answer_start": len(passage) + sentence.rindex(answer)}]
            if unanswerable and random.random() < _UNANSWERABLE_SHARE:
                question, answers = impossible.pop(), []
            questions.append({"id": f"{name}-{len(questions)}", "question": question, "answers": answers})
        passage += sentence + " "
    return {"context": passage.strip(), "qas": questions}


def _generate_vectors(random: Random) -> str:
    """Random vectors, with the words of one pool gathered around a common centre."""

    def draw_vector(spread: float) -> list[float]:
        return [random.uniform(-spread, spread) for _ in range(_VECTOR_SIZE)]

    relations = [relation for group in _RELATIONS.values() for relation in group]
    patterns = [pattern for r in relations for pattern in (*r.answers, *r.statements, *r.questions)]
    text = " ".join([*_FILLERS, *_MENTIONS, *_MENTION_QUESTIONS, *_RELATIONS, *patterns]).lower()
    rows = {word: draw_vector(2) for word in sorted(set(re.findall(r"\w+|[.?]", text)))}
    for words in _POOLS.values():
        centre = draw_vector(2)
        rows |= {
            word.lower(): [c + x for c, x in zip(centre, draw_vector(6 if words[0].istitle() else 1), strict=True)]
            for word in words
        }
    return "".join(f"{word} {' '.join(f'{x:.4f}' for x in row)}\n" for word, row in rows.items())
