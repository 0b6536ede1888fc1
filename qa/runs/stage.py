"""The train stage: one run, with its progress on the terminal."""

import gc
import logging
import shutil
import time

from filelock import Timeout
from tqdm import tqdm

from qa.config.grid import Grid
from qa.files import write_skipped_marker, write_text
from qa.paths import ProjectPaths, is_generated
from qa.runs.job import LOG_INTERVAL_SECONDS, Job, JobProgress
from qa.runs.live import LiveCurves
from qa.runs.store import RunStore

logger = logging.getLogger(__name__)

_GENERATED_INDEX = "runs.txt"  # so that the stage has an output even with no run


def run_train_stage(paths: ProjectPaths, variant: str, seed: int, is_forced: bool) -> None:
    if (variant, seed) not in Grid.load(paths.grid).list_runs():
        write_skipped_marker(paths.get_run_directory(variant, seed))
        return
    store = RunStore.from_paths(paths, variant, seed)
    try:
        store.lock.acquire(blocking=False)
    except Timeout:
        logger.info("Another command is training %s. Waiting for it.", store.job.name)
        store.lock.acquire()
    try:
        if is_forced or not (outcome := store.materialize_output()):
            _train_with_progress(store.job, LiveCurves(paths, 1))
            outcome = store.materialize_output()
    finally:
        store.lock.release()
    print(f"{store.job.name}: {outcome}")
    gc.freeze()


def run_cross_stage(paths: ProjectPaths, is_forced: bool) -> None:
    """One stage has all the generated runs, since DVC's matrix cannot take its axes from params.yaml."""
    runs = [run for run in Grid.load(paths.grid).list_runs() if is_generated(run[0])]
    write_text(paths.generated_runs / _GENERATED_INDEX, "".join(f"{variant}-{seed}\n" for variant, seed in runs))
    for directory in set(paths.generated_runs.glob("*/")) - {paths.get_run_directory(*run) for run in runs}:
        shutil.rmtree(directory)  # its work directory still has the run
    for run in runs:
        run_train_stage(paths, *run, is_forced)


def _train_with_progress(job: Job, curves: LiveCurves) -> None:
    printed = time.monotonic()
    with curves, tqdm(desc=job.name, unit="step", disable=None, leave=False) as bar:

        def show_progress(status: JobProgress) -> None:
            nonlocal printed
            curves.log_progress(job.name, status)
            bar.total = status.steps
            bar.set_postfix_str(status.detail, refresh=False)
            bar.update(status.step - bar.n)
            if bar.disable and time.monotonic() - printed > LOG_INTERVAL_SECONDS:
                logger.info("%s: %s", job.name, status)
                printed = time.monotonic()

        job.run_training(show_progress)
