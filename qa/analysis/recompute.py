"""`qa recompute`: a study from its committed records and its scored questions, whatever code trained it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from qa.analysis.dataset_statistics import DatasetStatistics
from qa.analysis.study import Run, StudyRecord, StudyRuns, score_run
from qa.config.data import DataConfig, Source
from qa.config.resolve import Plan
from qa.data.download import fetch_source
from qa.data.prepared import EXAMPLE, Split
from qa.data.questions import Question
from qa.data.splits import load_extra_test, load_splits
from qa.data.summary import SourceSummary
from qa.errors import UserError
from qa.paths import ProjectPaths, get_downloads_directory
from qa.runs.predictions import load_run_predictions
from qa.runs.record import PREDICTIONS, RECORD, SCORED_SPLITS, RunRecord
from qa.runs.search_record import SearchRecord


def load_committed_study(plan: Plan, study: str, files: Mapping[str, Path]) -> StudyRuns:
    """`files` are the user's copies of question files, by checksum."""
    grid, paths, config = plan.grid, ProjectPaths(plan.grid.profile), plan.data[study]
    if not (config and paths.get_study_record_path(study).exists()):
        raise UserError(
            f"There is no {paths.get_study_record_path(study)}. Only a finished study on real data leaves one."
        )
    stored = StudyRecord.read_file(paths.get_study_record_path(study))
    data, variants = stored.data, grid.list_variants(study)
    # Where no threshold rests on dev, its scores are not worth asking for the training file.
    optional = "dev" in config.held_out and config.held_out["dev"].taken_from == "train"
    skip_dev = optional and not any(plan.runs[variant].model.null_token for variant in variants)
    splits = _load_scored_splits(config, ["test"] if skip_dev else list(SCORED_SPLITS), data, files)
    if stored.extra_tests.keys() != config.extra_tests.keys():
        raise UserError(f"params.yaml lists other `extra_tests` than {study} was scored on. Run `dvc repro`.")
    for name, summary in stored.extra_tests.items():
        path = _locate_source(config.extra_tests[name], summary.sources["test"], files)
        splits[name] = _build_split(load_extra_test(path, config)[0], config)
    tests = {"test": data.summary} | stored.extra_tests

    by_variant: dict[str, list[Run]] = {}
    searches = {v: _load_committed_search(paths, v) for v in grid.get_tunings() if v in variants}
    for variant in variants:
        expected = searches[variant].apply_to(plan.runs[variant]) if variant in searches else plan.runs[variant]
        for seed in grid.list_seeds(variant):
            directory = paths.records / paths.get_run_directory(variant, seed).name
            record = RunRecord.load(directory) if (directory / RECORD).exists() else None
            if not (record and record.config == expected):
                raise UserError(f"{directory} is missing, or is not the run that params.yaml defines. Run `qa sweep`.")
            dev = stored.dev_scores.get(record.sha256[PREDICTIONS])
            if not dev:
                raise UserError(
                    f"{directory} was not part of the last report. Set `only` and `seeds` in params.yaml to the runs "
                    "in that report's runs.csv, or run `dvc repro`."
                )
            predictions = load_run_predictions(directory, directory, record, tests)
            run = score_run(variant, record, predictions, splits, grid.evaluation)
            by_variant.setdefault(variant, []).append(replace(run, stored={"dev": dev}))
    return StudyRuns(study, grid, data, splits, by_variant, stored.extra_tests, searches)


def _load_committed_search(paths: ProjectPaths, variant: str) -> SearchRecord:
    if not (path := paths.get_search_record_path(variant)).exists():
        raise UserError(f"{path} is missing, though params.yaml tunes {variant}. Run `qa sweep`.")
    return SearchRecord.read_file(path)


def _load_scored_splits(
    config: DataConfig, names: list[str], data: DatasetStatistics, files: Mapping[str, Path]
) -> dict[str, Split]:
    roles = dict.fromkeys(map(config.get_source_role, names))
    given = {role: _locate_source(config.sources[role], data.summary.sources[role], files) for role in roles}
    parts, _ = load_splits(given, config)
    for name in names:
        if len(parts[name]) != data.summary.splits[name].questions:
            raise UserError(f"params.yaml defines another `{name}` than the runs were scored on. Run `dvc repro`.")
    return {name: _build_split(parts[name], config) for name in names}


def _locate_source(source: Source, expected: SourceSummary, files: Mapping[str, Path]) -> Path:
    if expected.sha256 in files:
        return files[expected.sha256]
    path, sha256 = fetch_source(source, get_downloads_directory())
    if sha256 != expected.sha256:
        raise UserError(f"{path} is not the {expected.name} that the runs were scored on. Name that file.")
    return path


def _build_split(questions: list[Question], config: DataConfig) -> Split:
    ids, texts, passages, golds = map(
        list, zip(*((q.id, q.text, q.passage, q.answers) for q in questions), strict=True)
    )
    return Split(np.zeros(0, EXAMPLE), ids, texts, passages, golds, config.language)
