"""The state of a profile's results, as the baseline stores it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from qa.analysis.study import score_run
from qa.config.data import DataConfig, load_data_config
from qa.config.grid import Grid
from qa.config.resolve import Plan
from qa.config.run import RunConfig
from qa.config.types import omit_default
from qa.data.download import compute_checksum
from qa.data.prepared import PreparedDataset
from qa.drift.probe import compute_regression_trace
from qa.drift.readings import Readings
from qa.drift.reference_study import read_reference_study
from qa.paths import ProjectPaths
from qa.runs.fingerprint import find_stale_component
from qa.runs.predictions import load_run_predictions
from qa.runs.record import RECORD, SCORED_SPLITS, RunRecord
from qa.runs.search_record import apply_tuned_settings
from qa.scoring.scored import F1
from qa.stored import StoredModel


class StudySnapshot(StoredModel):
    settings: dict[str, Any]  # of its data, without the sources' locations
    sha256: dict[str, str]  # by role
    prepared: str  # the fingerprint of the arrays


class VariantSnapshot(StoredModel):
    config: RunConfig
    seeds: list[int]
    test_f1: dict[str, float]  # by seed
    trace: Readings = Field(alias="probe")


class Snapshot(StoredModel):
    format: Literal[1] = 1
    seeds: list[int]
    threshold: Literal["tuned"] | float
    studies: dict[str, StudySnapshot]
    variants: dict[str, VariantSnapshot]
    reference_study: Readings = omit_default({})  # absent from older baselines


def take_snapshot(plan: Plan, is_baseline: bool = False) -> tuple[Snapshot, list[tuple[str, str]]]:
    """Return the snapshot of what params.yaml defines now, and each part that is "missing" or "stale"."""
    grid, paths = plan.grid, ProjectPaths(plan.grid.profile)
    faults, studies, variants = [], {}, {}
    if Grid.load(paths.grid).get_tunings() != grid.get_tunings():  # `load` raises if the pipeline has not run
        faults.append(("tuning", "stale"))
    for study in grid.studies:
        data, expected = PreparedDataset(paths.get_prepared_directory(study)), plan.data[study]
        assert expected is not None
        checksums = {role: source.sha256 for role, source in data.summary.sources.items()}
        extra_tests = {name: test.summary for name, test in data.load_tests().items() if test is not data}
        checksums |= {f"extra_tests.{name}": test.sources["test"].sha256 for name, test in extra_tests.items()}
        settings = expected.model_dump(mode="json", exclude={"sources", "extra_tests"})
        studies[study] = StudySnapshot(settings=settings, sha256=checksums, prepared=data.summary.fingerprint)
        if load_data_config(paths.get_data_config_path(study)) != expected or _have_sources_changed(
            expected, checksums
        ):
            faults.append((f"{study} data", "stale"))
        splits = {name: data.get_split(name) for name in SCORED_SPLITS}
        for name in grid.list_variants(study):
            config, scores = apply_tuned_settings(plan.runs[name], paths.get_search_path(name)), {}
            for seed in grid.list_seeds(name):
                directory = paths.get_run_directory(name, seed)
                if not (directory / RECORD).exists():
                    faults.append((directory.name, "missing"))
                elif find_stale_component(record := RunRecord.load(directory), config, data):
                    faults.append((directory.name, "stale"))
                else:
                    tests_directory = paths.predictions / directory.name
                    predictions = load_run_predictions(directory, tests_directory, record, {"test": data.summary})
                    run = score_run(name, record, predictions, splits, grid.evaluation)
                    scores[str(seed)] = round(float(run.test.scores[:, F1].mean()), 4)
            trace = compute_regression_trace(config, data)
            variants[name] = VariantSnapshot(config=config, seeds=grid.list_seeds(name), test_f1=scores, probe=trace)
    readings, threshold = read_reference_study(mask_unstable=is_baseline), grid.evaluation.threshold
    snapshot = Snapshot(
        seeds=grid.seeds, threshold=threshold, studies=studies, variants=variants, reference_study=readings
    )
    return snapshot, faults


def _have_sources_changed(config: DataConfig, prepared_checksums: dict[str, str]) -> bool:
    """A pinned source cannot change without params.yaml changing; an entry of `files` can."""
    sources = config.sources | {f"extra_tests.{name}": source for name, source in config.extra_tests.items()}
    unpinned = {role: Path(s.location) for role, s in sources.items() if not (s.is_url or s.sha256)}
    return any(compute_checksum(path) != prepared_checksums.get(role) for role, path in unpinned.items())
