"""The reference study's question files and frozen run records, generated from fixed seeds."""

import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from qa.config.data import Synthetic
from qa.data.prepared import PreparedDataset, Split
from qa.data.synthetic import generate_corpus
from qa.files import write_json
from qa.runs.record import CurvePoint
from qa.scoring.predictions import IMPOSSIBLE, TOP_SPANS, Predictions

_PASSAGES_PER_ARTICLE = 3
_INVALID_QUESTIONS = [
    {"id": "empty", "question": "", "answers": []},
    {"id": "misplaced", "question": "Who?", "answers": [{"text": "not in the passage"}]},
]
_SKILLS = {"stronger": 0.8, "same": 0.8, "alone": 0.75, "weaker": 0.3, "second": 0.8}  # the chance of a right span
_DEFAULT_SKILL = 0.55
_RUN_SPECIFIC_SHARE = 0.06  # of the questions; on the others, runs of equal skill agree


def write_question_files() -> None:
    """Write the `files` of reference_study.yaml to the working directory."""
    paths = {role: Path(f"{role}.json") for role in ("train", "dev", "test")} | {"vectors": Path("vectors.txt")}
    for name, passage_count, unanswerable in (
        ("questions1", 36, False),
        ("test1", 60, False),
        ("questions2", 105, True),
    ):
        generate_corpus(Synthetic(seed=passage_count, train=passage_count, dev=1, test=1), unanswerable, paths)
        paragraphs = [article["paragraphs"][0] for article in json.loads(paths["train"].read_bytes())["data"]]
        articles = list(_group_articles(paragraphs))
        paragraphs[0]["qas"] += _INVALID_QUESTIONS * (name == "questions1")
        write_json(Path(f"{name}.json"), {"data": articles}, indent=None)


def _group_articles(paragraphs: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Some articles share a passage or a title, and some questions have a second reference or a wrong offset."""
    for index, paragraph in enumerate(paragraphs):
        for question in paragraph["qas"][index % 2 :: 2]:
            for answer in question["answers"][:1]:
                start, text = answer["answer_start"], answer["text"]
                offset = paragraph["context"].rfind(" ", 0, start - 1) + 1
                question["answers"].append(
                    {"text": paragraph["context"][offset : start + len(text)], "answer_start": offset}
                )
                answer["answer_start"] += index % 7 == 0
    for number, start in enumerate(range(0, len(paragraphs), _PASSAGES_PER_ARTICLE)):
        members = paragraphs[start : start + _PASSAGES_PER_ARTICLE]
        if number % 6 == 3:
            previous = paragraphs[start - 1]
            members.append(previous | {"qas": [previous["qas"][0] | {"id": f"shared-{number}"}]})
        yield {"title": f"ARTICLE {number - 1}" if number % 12 == 11 else f"Article {number}", "paragraphs": members}


def generate_predictions(variant: str, seed: int, data: PreparedDataset, split: Split, null_token: bool) -> Predictions:
    """Return predictions of every kind: right, overlapping, elsewhere, reversed, and abstaining rightly or wrongly."""
    run_random, rows = Random(f"{variant} {seed} {split.ids[0]}"), []
    skill = _SKILLS.get(variant, _DEFAULT_SKILL) + 0.04 * run_random.random()
    for identifier, example in zip(split.ids, split.examples, strict=True):
        random = run_random if run_random.random() < _RUN_SPECIFIC_SHARE else Random(identifier)
        length, start, end = (int(example[key]) for key in ("passage_length", "start", "end"))
        starts = [int(random.random() * (length - 1)) for _ in range(TOP_SPANS)]
        spans = [(first, first + (random.random() < 0.5)) for first in starts]
        if start >= 0:
            is_right = random.random() < skill
            spans[0 if is_right else 1] = start, end
            if not is_right and random.random() < 0.5:
                spans[0] = start, min(end + 2, length - 1)
        argmaxes = spans[0] if random.random() < 0.8 else (spans[2][0], spans[3][1])
        scores = sorted((-3 * random.random() for _ in spans), reverse=True)
        margin = 4 * random.random() - 1.5 + 2.5 * skill * (1 if start < 0 else -1)
        offsets = data.corpus.offsets[example["passage"] :]
        characters = [(offsets[first, 0], offsets[last, 1]) for first, last in [*spans, argmaxes]]
        rows.append((characters[:-1], scores, scores[0] + margin if null_token else IMPOSSIBLE, characters[-1]))
    return Predictions(*map(np.array, zip(*rows, strict=True)))


def generate_curve(variant: str, seed: int) -> list[CurvePoint]:
    random, points = Random(f"{variant} {seed}"), []
    for step in range(1, 6):
        f1 = 100 * _SKILLS.get(variant, _DEFAULT_SKILL) * step / (step + 1) + 3 * random.random()
        values = {"dev_em": f1 - 9, "dev_f1": f1 - 4, "dev_best_f1": f1, "train_f1": f1 + 2, "dev_loss": 9 - f1 / 10}
        values |= {"train_loss": 8 - f1 / 10, "seconds": step * (20 + 9 * random.random())}
        points.append(CurvePoint(step=step, examples=100 * step, peak_memory_mb=100 + seed, **values))
    return points
