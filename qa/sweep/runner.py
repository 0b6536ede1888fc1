"""Training a selection of runs concurrently. It needs neither DVC nor params.yaml, only the prepared files."""

import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from filelock import Timeout

from qa.config.grid import Grid
from qa.errors import UserError, format_suggestion
from qa.paths import ProjectPaths
from qa.runs.job import Job
from qa.runs.live import LiveCurves
from qa.runs.store import RunStore
from qa.sweep.capacity import estimate_demand, find_resources, plan_slots
from qa.sweep.display import ProgressDisplay
from qa.sweep.executor import Executor, get_requested_thread_count
from qa.sweep.local_executor import LocalExecutor
from qa.sweep.scheduler import JobStore, NextStoreCallback, Scheduler


@dataclass(frozen=True)
class ExecutorOptions:
    jobs: int | None = None  # at a time
    ray: str | None = None  # a cluster's address
    slurm: dict[str, str] | None = None  # options of sbatch


def train_prepared_runs(profile: str, variants: Sequence[str], seeds: Sequence[int], jobs: int | None) -> None:
    """`qa train`."""
    exit_on_sigterm()
    paths = ProjectPaths(profile)
    if not paths.grid.exists():
        raise UserError(f"There is no {paths.grid}. Run `dvc repro fingerprint` with this profile, and copy it.")
    grid = Grid.load(paths.grid)
    stores = [RunStore.from_paths(paths, *run) for run in select_runs(grid, variants, seeds)]
    for store in stores:
        if not store.is_planned():
            raise UserError(
                f"The code, settings or data of {store.job.name} differ from those in {store.dependency}, so its "
                "record would be stale. Run `dvc repro fingerprint` in the project, and copy it again."
            )
    trained_count, failed_names = train_stale_runs(stores, len(grid.list_runs()), ExecutorOptions(jobs), paths)
    raise_for_failed_runs(failed_names, trained_count)
    print(f"{len(stores)} runs are up to date. Copy {paths.work_root} and {paths.records} back, and run `qa sweep`.")


def train_stale_runs(
    stores: Sequence[RunStore], total_count: int, options: ExecutorOptions, paths: ProjectPaths, retrain: bool = False
) -> tuple[int, list[str]]:
    """Return the number of `stores` that needed training, and the names of those that failed."""
    stale = [store for store in stores if retrain or not _try_materialize_output(store)]
    if not stale:
        return 0, []
    # Runs that an interrupted sweep finished still count, so that the same command gives the same thread count.
    planned = {store.job.name: store.job for store in [*stale, *filter(RunStore.has_uncommitted_output, stores)]}
    title = f"Training {len(stale)} of {total_count} runs"
    return len(stale), run_stores(stale, list(planned.values()), title, options, paths, len(stale), retrain)


def run_stores(
    stores: Sequence[JobStore],
    planned_jobs: Sequence[Job],
    title: str,
    options: ExecutorOptions,
    paths: ProjectPaths,
    job_count: int,
    retrain: bool = False,
    get_next: NextStoreCallback | None = None,
) -> list[str]:
    """Return the names of the jobs that failed. This machine's slots are sized for `planned_jobs`."""
    curves, executor = LiveCurves(paths, job_count), _create_executor(planned_jobs, options)
    exit_on_sigterm()  # again, since Ray installs its own handler
    print(f"{title}; {executor.describe_resources()}.", flush=True)
    with curves, ProgressDisplay(job_count, curves) as display:
        return Scheduler(stores, executor, display, retrain, get_next).run_jobs()


def raise_for_failed_runs(failed_names: Sequence[str], trained_count: int) -> None:
    if failed_names:
        raise UserError(
            f"{len(failed_names)} of {trained_count} runs failed: {', '.join(failed_names)}. The others are kept."
        )


def select_runs(grid: Grid, variants: Sequence[str], seeds: Sequence[int]) -> list[tuple[str, int]]:
    """One seed of every variant first, so that a half-finished sweep shows them all."""
    for pattern in variants:
        if not any(fnmatchcase(name, pattern) for name in grid.variants):
            suggestion = format_suggestion(pattern, grid.variants)
            raise UserError(f"--variants: params.yaml trains no `{pattern}`. {suggestion}")
    if unknown := set(seeds) - set(grid.seeds):
        raise UserError(f"--seeds: {min(unknown)} is not among the `seeds` of params.yaml, {grid.seeds}. Add it there.")
    runs = [
        (name, seed)
        for name, seed in grid.list_runs()
        if seed in (seeds or grid.seeds) and any(fnmatchcase(name, pattern) for pattern in variants or "*")
    ]
    return sorted(runs, key=lambda run: grid.seeds.index(run[1]))


def _try_materialize_output(store: RunStore) -> bool:
    with suppress(Timeout), store.lock.acquire(blocking=False):
        return bool(store.materialize_output())
    return False


def _create_executor(planned_jobs: Sequence[Job], options: ExecutorOptions) -> Executor:
    if options.ray:
        from qa.sweep.ray_executor import RayExecutor

        return RayExecutor(options.ray, options.jobs)
    if options.slurm is not None:
        from qa.sweep.slurm_executor import SlurmExecutor

        return SlurmExecutor(options.slurm, options.jobs)
    resources, demand = find_resources(planned_jobs), estimate_demand(planned_jobs)
    return LocalExecutor(plan_slots(resources, demand, options.jobs, get_requested_thread_count()))


def exit_on_sigterm() -> None:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
