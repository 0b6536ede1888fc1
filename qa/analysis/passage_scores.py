"""scores.json: each run's F1 by passage, which git keeps so that `qa compare` can read any revision. It has no text."""

from typing import Literal

from qa.stored import StoredModel

PASSAGE_SCORES = "scores.json"


class SplitScores(StoredModel):
    questions: str  # a hash of their ids and answers
    overlaps_training: bool
    sizes: list[int]  # the number of questions on each passage
    totals: dict[str, list[list[int]]]  # by variant, seed and passage: the rounded sum of F1


class StudyScores(StoredModel):
    synthetic: bool
    margin: float
    splits: dict[str, SplitScores]


class PassageScores(StoredModel):
    format: Literal[1] = 1
    studies: dict[str, StudyScores]
