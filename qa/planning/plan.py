"""The stale runs of a profile, with their estimated time, memory and disk."""

import heapq
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice
from multiprocessing import get_context

from safetensors import SafetensorError, safe_open

from qa.pipeline.direct import DirectPipeline
from qa.pipeline.dvc_adapter import DvcPipeline
from qa.planning.probe import RunCost, measure_run_cost, start_worker
from qa.planning.staleness import explain_staleness
from qa.runs.fingerprint import load_untuned_variant
from qa.runs.job import Job
from qa.runs.store import RunStore
from qa.sweep.capacity import Slot, estimate_demand, estimate_memory_bytes, find_resources, plan_slots
from qa.sweep.executor import get_requested_thread_count
from qa.sweep.runner import select_runs

_STORED_COPIES = 3  # of a run's files: in the work directory, the stage's output and DVC's cache
_PREDICTION_BYTES = 40  # for each question, compressed


@dataclass(frozen=True)
class PlannedRun:
    variant: str
    seed: int
    reason: str
    seconds: float
    memory_bytes: int
    disk_bytes: int


@dataclass(frozen=True)
class SweepPlan:
    total_run_count: int
    runs: list[PlannedRun]
    trial_counts: dict[str, int]  # by variant: the trials that its search has left
    slot_count: int = 0
    threads: int = 0
    gpu_count: int = 0
    seconds: float = 0  # of all the training, with no trial pruned
    memory_bytes: int = 0
    disk_bytes: int = 0


def plan_sweep(pipeline: DvcPipeline | DirectPipeline, jobs: int | None) -> SweepPlan:
    """It prepares the data, and changes no run."""
    stale, trial_counts = _find_stale_runs(pipeline)
    total_count = len(pipeline.grid.list_runs())
    if not (stale or trial_counts):
        return SweepPlan(total_count, [], {})
    jobs_by_variant = {variant: store.job for (variant, _), (store, _) in stale.items()}
    all_jobs = [store.job for store, _ in stale.values()]
    slots = plan_slots(find_resources(all_jobs), estimate_demand(all_jobs), jobs, get_requested_thread_count())
    gpu_count = len({slot.gpu for slot in slots} - {None})
    # Runs that share a GPU are counted one after another, since the gain from sharing is not measured.
    concurrent_count = gpu_count or len(slots)
    costs = dict(
        zip(
            jobs_by_variant,
            _measure_costs(list(jobs_by_variant.values()), slots[0], 1 if gpu_count else len(slots)),
            strict=True,
        )
    )
    runs = [_plan_run(*run, store.job, reason, costs[run[0]]) for run, (store, reason) in stale.items()]
    search_seconds = [count * costs[variant].training_seconds for variant, count in trial_counts.items()]
    return SweepPlan(
        total_run_count=total_count,
        runs=runs,
        trial_counts=trial_counts,
        slot_count=len(slots),
        threads=slots[0].threads,
        gpu_count=gpu_count,
        seconds=sum(
            simulate_schedule(part, concurrent_count) for part in (search_seconds, [run.seconds for run in runs])
        ),
        memory_bytes=sum(heapq.nlargest(len(slots), (run.memory_bytes for run in runs))),
        disk_bytes=sum(run.disk_bytes for run in runs) + len(slots) * max(c.checkpoint_bytes for c in costs.values()),
    )


def _find_stale_runs(
    pipeline: DvcPipeline | DirectPipeline,
) -> tuple[dict[tuple[str, int], tuple[RunStore, str]], dict[str, int]]:
    """Return each stale run with its reason, in the sweep's order, and the number of trials left in each search."""
    grid, paths = pipeline.grid, pipeline.paths
    pipeline.prepare_data()
    configs, trial_counts = {name: load_untuned_variant(paths, name) for name in grid.variants}, {}
    if tunings := grid.get_tunings():
        from qa.tuning.search import create_searches

        for name, search in create_searches(paths, tunings).items():
            if search.get_next_trial():
                trial_counts[name] = search.tuning.trials - len(search.trials)
            else:
                configs[name] = search.to_record().apply_to(search.config), search.data
    stores = {run: RunStore.from_config(paths, *run, *configs[run[0]]) for run in select_runs(grid, [], [])}
    stale = {run: store for run, store in stores.items() if run[0] in trial_counts or not store.is_finished()}
    cached_names = pipeline.find_cached_runs([store for run, store in stale.items() if run[0] not in trial_counts])
    return {
        run: (store, "its settings are not tuned yet" if run[0] in trial_counts else explain_staleness(store))
        for run, store in stale.items()
        if store.job.name not in cached_names
    }, trial_counts


def _measure_costs(jobs: list[Job], slot: Slot, process_count: int) -> list[RunCost]:
    """Every process stays busy to the end, since runs slow each other down."""
    padded = list(islice(cycle(jobs), -(-len(jobs) // process_count) * process_count))
    with ProcessPoolExecutor(process_count, get_context("spawn"), start_worker, (slot.environment,)) as pool:
        return list(pool.map(measure_run_cost, padded))[: len(jobs)]


def _plan_run(variant: str, seed: int, job: Job, reason: str, cost: RunCost) -> PlannedRun:
    if finished_steps := _count_checkpoint_steps(job):
        reason = f"it resumes from step {finished_steps:,} of {cost.step_count:,}"
    seconds = cost.training_seconds * (1 - finished_steps / cost.step_count) + cost.prediction_seconds
    disk_bytes = _STORED_COPIES * (cost.weight_bytes + _PREDICTION_BYTES * cost.question_count)
    return PlannedRun(variant, seed, reason, seconds, estimate_memory_bytes(job), disk_bytes)


def _count_checkpoint_steps(job: Job) -> int:
    try:
        with safe_open(job.checkpoint, "np") as file:
            return int(file.metadata()["steps"])
    except (FileNotFoundError, SafetensorError):
        return 0


def simulate_schedule(durations: list[float], slot_count: int) -> float:
    """Return when the last job ends, if each takes the first free slot in turn."""
    end_times = [0.0] * slot_count
    for duration in durations:
        heapq.heapreplace(end_times, end_times[0] + duration)
    return max(end_times)
