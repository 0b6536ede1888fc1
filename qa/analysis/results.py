"""The output of the evaluate stage, which the report stage reads."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import PlainSerializer, PlainValidator

from qa.analysis.passage_scores import PassageScores
from qa.analysis.provenance import Provenance
from qa.analysis.study import StudyRecord
from qa.config.grid import Grid
from qa.stored import StoredModel


def _serialize_frame(frame: pd.DataFrame) -> dict[Any, Any]:
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


Frame = Annotated[pd.DataFrame, PlainValidator(lambda value: pd.DataFrame(value)), PlainSerializer(_serialize_frame)]


class AnswerSamples(StoredModel):
    """The test set, with what each variant's first seed answered. The explorer shows it."""

    passages: list[str]
    passage_of: list[int]  # by question
    questions: list[str]
    golds: list[list[tuple[int, int]]]
    spans: dict[str, list[int]]  # by variant: each question's start and end
    f1: dict[str, list[int]]


class Results(StoredModel):
    format: Literal[4] = 4  # a stage's output: an older format is rebuilt from the records, never read
    grid: Grid
    tables: dict[str, Frame]  # each has a `study` column
    studies: dict[str, Provenance]
    samples: dict[str, AnswerSamples]
    study_records: dict[str, StudyRecord]  # of the studies on real data
    scores: PassageScores

    def get_table(self, table: str, study: str) -> pd.DataFrame:
        frame = self.tables[table]
        return frame[frame["study"] == study]

    def get_title(self, study: str) -> str:
        return self.grid.studies[study].title + " (synthetic data)" * self.studies[study].data.synthetic

    def save(self, directory: Path) -> None:
        self.write_file(directory / "results.json", indent=None)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls.read_file(directory / "results.json")
