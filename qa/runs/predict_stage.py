"""The predict stage: every run's predictions for the test sets that its record lacks. It trains nothing."""

import logging
import shutil
from functools import cache
from pathlib import Path

from qa.config.grid import Grid
from qa.data.prepared import PreparedDataset
from qa.errors import UserError
from qa.files import write_bytes, write_text
from qa.paths import ProjectPaths
from qa.runs.predictions import get_test_predictions_path, is_in_record, try_load_test_predictions
from qa.runs.record import WEIGHTS, RunRecord
from qa.runs.store import RunStore

logger = logging.getLogger(__name__)

_INDEX = "runs.txt"  # so that the stage has an output even with nothing to predict


def run_predict_stage(paths: ProjectPaths) -> None:
    load_tests = cache(lambda directory: PreparedDataset(directory).load_tests())
    shutil.rmtree(paths.predictions, ignore_errors=True)
    stores = [RunStore.from_paths(paths, *run) for run in Grid.load(paths.grid).list_runs()]
    for store in stores:
        if not store.has_valid_output():
            raise UserError(f"{store.output} is missing or stale. Run `qa sweep`.")
        _collect_predictions(store, load_tests(store.job.prepared), paths.predictions / store.job.name)
    write_text(paths.predictions / _INDEX, "".join(f"{store.job.name}\n" for store in stores))


def _collect_predictions(store: RunStore, tests: dict[str, PreparedDataset], output_directory: Path) -> None:
    """Copy each test set's predictions to `output_directory` and to the run's record, computing those not stored."""
    record = RunRecord.load(store.output)
    tests = {name: data for name, data in tests.items() if not is_in_record(record, data.summary)}

    def find_stored_file(name: str) -> Path | None:
        paths = (get_test_predictions_path(d, name) for d in (store.committed, store.job.finished) if d)
        return next((path for path in paths if try_load_test_predictions(path, record, tests[name].summary)), None)

    with store.lock:
        if missing := {name: data for name, data in tests.items() if not find_stored_file(name)}:
            _predict_missing_tests(store, record, missing)
        for source in filter(None, map(find_stored_file, tests)):
            for directory in {output_directory, store.committed or output_directory} - {source.parent}:
                write_bytes(directory / source.name, source.read_bytes())


def _predict_missing_tests(store: RunStore, record: RunRecord, tests: dict[str, PreparedDataset]) -> None:
    if not (store.output / WEIGHTS).exists():
        raise UserError(
            f"{store.job.name} has a record but no weights, so it cannot predict {', '.join(tests)}. Run `dvc pull`, "
            f"or `qa sweep --retrain --variants {store.job.name.rpartition('-')[0]} --seeds {record.seed}`."
        )
    from qa.inference.run_prediction import predict_tests

    logger.info("%s: predicting %s.", store.job.name, ", ".join(tests))
    predict_tests(store.output / WEIGHTS, record, tests, store.job.finished)
