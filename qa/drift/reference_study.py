"""Readings of the whole pipeline, from data to tables, on a fixed study that does not depend on params.yaml."""

from collections.abc import Iterator
from contextlib import chdir
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from qa.analysis.evaluate import evaluate_profile
from qa.config.params import read_params
from qa.config.resolve import Plan, resolve_plan
from qa.data.prepare import prepare_dataset
from qa.data.prepared import PreparedDataset
from qa.drift.readings import Readings, mask_unstable_readings, round_readings
from qa.drift.reference_data import generate_curve, generate_predictions, write_question_files
from qa.files import hash_json
from qa.paths import ProjectPaths
from qa.report.blocks import Table, flatten_blocks
from qa.report.document import build_document
from qa.report.findings import summarize_findings
from qa.report.write import build_dvc_metrics
from qa.runs.fingerprint import compute_variant_fingerprint
from qa.runs.predictions import get_test_predictions_path, save_test_predictions
from qa.runs.record import RECORD, SCORED_SPLITS, Hardware, RunRecord, load_predictions, save_predictions
from qa.training.loop import train_run

_PARAMS = Path(__file__).with_suffix(".yaml")
_TRAINED_RUNS = (("plain", 0), ("plain", 1), ("stronger", 0), ("alone", 0), ("first", 0))
_PERTURBATION = 2e-5  # of the learning rate: far above rounding error, and far below the tolerance
_SAMPLED_VALUES = 48  # of a long column; its sum covers the others
_FROZEN_HARDWARE = Hardware(device="frozen", threads=1, precision="float32", system="frozen")


def read_reference_study(mask_unstable: bool = False) -> Readings:
    """With `mask_unstable`, None replaces each reading that another processor's rounding could move."""
    with TemporaryDirectory() as directory, chdir(directory):
        plan = resolve_plan(read_params(_PARAMS))
        plan.save()
        readings = dict(_read_splits(plan))
        trained = dict(_read_training(plan, 1))
        for factor in (1 - _PERTURBATION, 1 + _PERTURBATION) * mask_unstable:
            trained = mask_unstable_readings(trained, dict(_read_training(plan, factor)))
        _freeze_records(plan)
        return round_readings(readings | trained | dict(_read_analysis(plan)))


def _load_data(plan: Plan, study: str) -> PreparedDataset:
    return PreparedDataset(ProjectPaths(plan.grid.profile).get_prepared_directory(study))


def _read_splits(plan: Plan) -> Iterator[tuple[str, list[Any]]]:
    write_question_files()
    for study, config in plan.data.items():
        assert config is not None
        summary = prepare_dataset(config, Path(), Path(), ProjectPaths(plan.grid.profile).get_prepared_directory(study))
        yield f"splits: {study}: arrays", [summary.fingerprint[:16]]
        yield f"splits: {study}: skipped rows", [source.skipped_rows for source in summary.sources.values()]
        for name, counts in summary.splits.items():
            ids = _load_data(plan, study).get_split(name).ids
            yield f"splits: {study}: {name}", [*dict(counts).values(), hash_json(ids)[:16]]


def _read_training(plan: Plan, learning_rate_factor: float) -> Iterator[tuple[str, list[Any]]]:
    for variant, seed in _TRAINED_RUNS:
        config, directory = plan.runs[variant], Path("trained", f"{variant}-{seed}")
        recipe = config.recipe.model_copy(update={"learning_rate": config.recipe.learning_rate * learning_rate_factor})
        config = config.model_copy(update={"recipe": recipe})
        record = train_run(config, _load_data(plan, config.study), seed, directory, Path("checkpoint"), lambda *_: None)
        prefix = f"training: {directory.name}"
        yield f"{prefix}: counts", [record.parameters, record.training_examples, record.get_span_limit()]
        yield f"{prefix}: checkpoint and threshold", [record.chosen_step, record.dev_threshold]
        points = [point.model_dump(exclude={"seconds", "peak_memory_mb"}) for point in record.curve]
        yield from ((f"{prefix}: {key}", [point[key] for point in points]) for key in points[0])
        for split, predictions in load_predictions(directory).items():
            scores = np.column_stack([predictions.scores, predictions.null_scores])[:4]
            yield f"{prefix}: {split} log-probabilities", scores.ravel().tolist()
            spans = np.column_stack([predictions.spans[:, 0], predictions.argmaxes])[:12]
            yield f"{prefix}: {split} spans", spans.ravel().tolist()


def _freeze_records(plan: Plan) -> None:
    """Write every run of the grid with generated predictions and curves, which no rounding can move."""
    paths, template = ProjectPaths(plan.grid.profile), RunRecord.load(Path("trained/plain-0"))
    for variant, seed in plan.grid.list_runs():
        config, directory = plan.runs[variant], paths.get_run_directory(variant, seed)
        data, curve = _load_data(plan, config.study), generate_curve(variant, seed)
        splits = {name: data.get_split(name) for name in SCORED_SPLITS}
        save_predictions(
            directory,
            {
                n: generate_predictions(variant, seed, data, split, config.model.null_token)
                for n, split in splits.items()
            },
        )
        fields = {"config": config, "seed": seed, "data": data.summary, "curve": curve, "chosen_step": 4}
        fields |= {"fingerprint": compute_variant_fingerprint(config, data), "hardware": _FROZEN_HARDWARE}
        fields |= {"training_seconds": curve[-1].seconds, "peak_memory_mb": 100, "dev_threshold": 0.0}
        (record := template.model_copy(update=fields)).write_file(directory / RECORD)
        for name, test in data.load_tests().items():
            if test is not data:
                predictions = generate_predictions(variant, seed, test, test.get_split("test"), config.model.null_token)
                path = get_test_predictions_path(paths.predictions / directory.name, name)
                save_test_predictions(path, predictions, record, test.summary)


def _read_analysis(plan: Plan) -> Iterator[tuple[str, list[Any]]]:
    results = evaluate_profile(ProjectPaths(plan.grid.profile))
    for name, frame in results.tables.items():
        for key, column in frame.items():
            values = column.astype(object).where(column.notna(), "none").tolist()
            if len(values) > _SAMPLED_VALUES:
                checksum = column.sum() if column.dtype.kind in "if" else hash_json(values)[:16]
                values = [*values[:: -(-len(values) // 8)], checksum]
            yield f"analysis: {name}: {key}", values
    for block in flatten_blocks(build_document(results)):
        if isinstance(block, Table) and not block.name.endswith("-sources"):
            for header, *cells in zip(block.header, *block.rows, strict=True):
                yield f"tables: {block.name}: {header}", cells
            bold_cells = sorted((block.header[column], row) for row, column in block.bold_cells)
            for header, group in groupby(bold_cells, lambda cell: cell[0]):
                yield f"tables: {block.name}: best {header}", [row for _, row in group]
    yield "tables: findings", [summarize_findings(results, study) for study in plan.grid.studies]
    for study, scores in results.scores.studies.items():
        yield f"analysis: scores by passage: {study}", [hash_json(scores.model_dump())[:16]]
    for variant, metrics in build_dvc_metrics(results).items():
        yield from ((f"tables: metrics of {variant}: {key}", [value]) for key, value in metrics.items())
