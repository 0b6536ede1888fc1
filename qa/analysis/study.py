"""One study's finished runs, as params.yaml lists them. Leftovers of removed variants are never read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from qa.analysis.dataset_statistics import DatasetStatistics
from qa.analysis.thresholds import score_model, summarize_scores
from qa.config.grid import Evaluation, Grid
from qa.config.types import omit_default
from qa.data.prepared import PreparedDataset, Split
from qa.data.summary import DataSummary
from qa.errors import UserError
from qa.paths import ProjectPaths
from qa.runs.fingerprint import find_stale_component, load_variant
from qa.runs.predictions import load_run_predictions
from qa.runs.record import PREDICTIONS, RunRecord
from qa.runs.search_record import SearchRecord
from qa.scoring.predictions import Predictions
from qa.scoring.scored import ScoredPredictions
from qa.stored import StoredModel


class StudyRecord(StoredModel):
    """records/STUDY.json: what `qa recompute` needs besides the runs' records."""

    format: Literal[1] = 1
    data: DatasetStatistics
    dev_scores: dict[str, dict[str, int | float | None]]  # by the checksum of a run's predictions
    extra_tests: dict[str, DataSummary] = omit_default({})

    def store(self, path: Path, keep_other_runs: bool) -> None:
        """With `keep_other_runs`, the runs that `only` excludes can still be recomputed."""
        stored = self.read_file(path) if keep_other_runs and path.exists() else self
        scores = stored.dev_scores | self.dev_scores if stored.data == self.data else self.dev_scores
        self.model_copy(update={"dev_scores": scores}).write_file(path, indent=None)


@dataclass(frozen=True)
class Run:
    variant: str
    record: RunRecord
    scored: dict[str, ScoredPredictions]  # by split
    stored: dict[str, dict[str, Any]] = field(default_factory=dict)  # stands in for a split that is not scored

    @cached_property
    def summaries(self) -> dict[str, dict[str, Any]]:
        return self.stored | {split: summarize_scores(scored) for split, scored in self.scored.items()}

    @property
    def test(self) -> ScoredPredictions:
        return self.scored["test"]

    @property
    def key(self) -> dict[str, str | int]:
        return {"variant": self.variant, "seed": self.record.seed}

    @property
    def machine(self) -> str:
        hardware = self.record.hardware
        threads = f"{hardware.threads} thread{'s' * (hardware.threads != 1)}"
        return f"{hardware.device}, {threads}, {hardware.precision}"


@dataclass(frozen=True)
class StudyRuns:
    name: str
    grid: Grid
    data: DatasetStatistics
    splits: dict[str, Split]
    by_variant: dict[str, list[Run]]
    extra_tests: dict[str, DataSummary] = field(default_factory=dict)  # `splits` has their questions
    searches: dict[str, SearchRecord] = field(default_factory=dict)  # by variant

    def select_test(self, name: str) -> "StudyRuns":
        """Return the study with the test set `name` in place of test. Claims are about test alone."""
        if name == "test":
            return self
        split, grid = self.splits[name], self.grid.model_copy(update={"claims": []})
        runs = {
            variant: [Run(variant, run.record, {"test": run.scored[name]}) for run in own]
            for variant, own in self.by_variant.items()
        }
        data = DatasetStatistics.from_passages(self.extra_tests[name], split.passages)
        return StudyRuns(self.name, grid, data, {"test": split}, runs)

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.by_variant.values() for run in runs]

    @property
    def compared(self) -> dict[str, list[Run]]:
        """The variants that have every seed."""
        return {name: runs for name, runs in self.by_variant.items() if not self.grid.variants[name].standalone}

    @property
    def margin(self) -> float:
        return self.grid.studies[self.name].margin

    @property
    def has_leaked_test(self) -> bool:
        return self.data.summary.splits["test"].questions_on_training_passages > 0

    @cached_property
    def timed_on(self) -> dict[str, str]:
        """The machine whose runs give each variant's times: of its own, the one that most variants share."""
        own = {variant: sorted({run.machine for run in runs}) for variant, runs in self.by_variant.items()}
        shared = Counter(machine for machines in own.values() for machine in machines)
        return {variant: max(machines, key=shared.__getitem__) for variant, machines in own.items()}

    def to_record(self) -> StudyRecord:
        scores = {
            run.record.sha256[PREDICTIONS]: {k: None if pd.isna(v) else v for k, v in run.summaries["dev"].items()}
            for run in self.runs
        }
        return StudyRecord(data=self.data, dev_scores=scores, extra_tests=self.extra_tests)


def score_run(
    variant: str,
    record: RunRecord,
    predictions: Mapping[str, Predictions],
    splits: dict[str, Split],
    evaluation: Evaluation,
) -> Run:
    return Run(variant, record, score_model(predictions, splits, record.config, evaluation))


def load_study(paths: ProjectPaths, grid: Grid, study: str) -> StudyRuns:
    data = PreparedDataset(paths.get_prepared_directory(study))
    tests = data.load_tests()
    splits = {"dev": data.get_split("dev")} | {name: test.get_split("test") for name, test in tests.items()}
    summaries = {name: test.summary for name, test in tests.items()}
    by_variant: dict[str, list[Run]] = {}
    for variant in grid.list_variants(study):
        config, _ = load_variant(paths, variant)
        for directory in (paths.get_run_directory(variant, seed) for seed in grid.list_seeds(variant)):
            record = RunRecord.load(directory)
            if component := find_stale_component(record, config, data):
                raise UserError(f"{directory} is stale: it was trained with other {component}. Run `qa sweep`.")
            predictions = load_run_predictions(directory, paths.predictions / directory.name, record, summaries)
            by_variant.setdefault(variant, []).append(score_run(variant, record, predictions, splits, grid.evaluation))
    del summaries["test"]
    searches = {v: SearchRecord.read_file(paths.get_search_path(v)) for v in grid.get_tunings() if v in by_variant}
    return StudyRuns(study, grid, DatasetStatistics.from_dataset(data), splits, by_variant, summaries, searches)
