import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from qa.errors import UserError
from qa.files import write_text
from qa.paths import ProjectPaths
from qa.runs.record import RunRecord
from qa.runs.store import RunStore
from qa.sweep.capacity import Demand, Resources, Slot, plan_slots, read_cgroup_memory_limits
from qa.sweep.display import ProgressDisplay
from qa.sweep.executor import JobFinished, JobWarning, WorkerLost, run_job
from qa.sweep.local_executor import LocalExecutor
from qa.sweep.runner import select_runs
from qa.sweep.scheduler import MAX_ATTEMPTS, Scheduler
from tests.conftest import build_plan

GB = 2**30


@pytest.mark.parametrize(
    ("cores", "memory", "runs", "jobs", "threads", "expected"),
    [
        (8, 64, 54, None, None, (8, 1)),
        (8, 64, 2, None, None, (2, 4)),
        (8, 5, 54, None, None, (2, 4)),
        (8, 1, 54, None, None, (1, 8)),
        (8, 64, 54, 3, None, (3, 2)),
        (8, 64, 54, None, 2, (4, 2)),
        (2, 64, 54, 5, None, (5, 1)),
    ],
)
def test_cores_are_divided_within_memory(cores, memory, runs, jobs, threads, expected):
    slots = plan_slots(Resources(cores, memory * GB, {}), Demand(runs, 2 * GB), jobs, threads)
    assert slots == [Slot(expected[1], None)] * expected[0]


def test_every_gpu_gets_a_run_before_any_gets_a_second():
    resources = Resources(2, 128 * GB, {"3": 80 * GB, "5": 12 * GB})
    slots = plan_slots(resources, Demand(54, 2 * GB, 5 * GB), None, None)
    assert [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in slots] == ["3", "5", "3", "5", *"333333"]
    assert len(plan_slots(resources, Demand(54, 2 * GB, 5 * GB, has_cpu_runs=True), None, None)) == resources.cores


def test_selection():
    grid = build_plan().grid
    assert select_runs(grid, ["basic_*"], [2, 0]) == [(v, s) for s in (0, 2) for v in ("basic_char", "basic_lstm")]
    with pytest.raises(UserError, match="Did you mean `baseline`"):
        select_runs(grid, ["basline"], [])
    with pytest.raises(UserError, match="7 is not among"):
        select_runs(grid, [], [7])


class KilledExecutor(LocalExecutor):
    """Its workers are killed as soon as they have a run."""

    def start_job(self, job):
        super().start_job(job)
        self.workers[-1].process.kill()


class LostExecutor(LocalExecutor):
    starts = 0

    def start_job(self, job):
        self.starts += 1
        self.name = job.name

    def poll_events(self, timeout):
        return [(self.name, WorkerLost("Gone.") if self.starts <= MAX_ATTEMPTS else JobFinished())]


def test_a_killed_worker_fails_its_own_run_only(project, capsys):
    stores = [RunStore.from_paths(ProjectPaths("demo"), "basic", seed) for seed in (0, 1)]
    with ProgressDisplay(2) as view:
        assert Scheduler(stores, KilledExecutor([Slot(1, None)]), view, retrain=True).run_jobs() == [
            "basic-0",
            "basic-1",
        ]
    assert capsys.readouterr().out.count("ended with SIGKILL. It may have run out of memory") == 2
    assert all(store.has_valid_output() and not store.lock.is_locked for store in stores)


def test_a_run_that_keeps_losing_its_node_fails_after_max_attempts(project):
    pool = LostExecutor([Slot(1, None)])
    with ProgressDisplay(1) as view:
        assert Scheduler(
            [RunStore.from_paths(ProjectPaths("demo"), "basic", 0)], pool, view, retrain=True
        ).run_jobs() == ["basic-0"]
    assert pool.starts == MAX_ATTEMPTS


class RecordingExecutor(LocalExecutor):
    """Records each job's worker, and kills the first worker once it has two jobs."""

    def __init__(self, slots):
        super().__init__(slots)
        self.process_ids = []

    def start_job(self, job):
        super().start_job(job)
        worker = next(worker for worker in self.workers if job.name in worker.jobs)
        self.process_ids.append(worker.process.pid)
        if len(self.process_ids) == 2:
            worker.process.kill()


def test_runs_share_a_process_per_gpu_and_are_isolated_after_it_dies(project):
    """The GPU's identifier is one that no machine has, so the workers fall back to the CPU."""
    stores = [RunStore.from_paths(ProjectPaths("demo"), "basic", seed) for seed in (0, 1)]
    for store in stores:
        shutil.rmtree(store.job.finished)
    executor = RecordingExecutor([Slot(1, "99")] * 2)
    with ProgressDisplay(2) as display:
        assert Scheduler(stores, executor, display, retrain=True).run_jobs() == []
    first, second, *retries = executor.process_ids
    assert first == second and len({first, *retries}) == 3
    assert all(store.has_uncommitted_output() for store in stores)


def test_runs_in_threads_have_separate_logs_and_unchanged_results(project):
    stores = [RunStore.from_paths(ProjectPaths("demo"), "word_dropout", seed) for seed in (0, 1)]
    expected = [RunRecord.load(store.job.finished).sha256 for store in stores]
    stores[1].job.checkpoint.write_bytes(b"truncated")
    events = [[], []]
    with ThreadPoolExecutor(2) as threads:
        outcomes = list(threads.map(run_job, [store.job for store in stores], [own.append for own in events]))
    assert outcomes == [JobFinished()] * 2
    assert [RunRecord.load(store.job.finished).sha256 for store in stores] == expected
    assert ["damaged" in store.job.log.read_text() for store in stores] == [False, True]
    assert [any(isinstance(event, JobWarning) for event in own) for own in events] == [False, True]


@pytest.mark.parametrize(
    ("membership", "mount", "name"),
    [
        ("0::/slurm/job/step", "", "memory.max"),
        ("3:cpu:/\n4:memory:/slurm/job/step", "memory", "memory.limit_in_bytes"),
    ],
)
def test_memory_limit_of_an_ancestor_cgroup_is_found(tmp_path, membership, mount, name):
    job = tmp_path / "sys/fs/cgroup" / mount / "slurm/job"
    write_text(tmp_path / "proc/self/cgroup", membership)
    write_text(job / name, "4096\n")
    write_text(job / "step" / name, "max\n")
    assert read_cgroup_memory_limits(tmp_path) == [4096]


def test_a_run_that_finished_before_its_worker_was_lost_is_not_retrained(project, tmp_path):
    store = RunStore.from_paths(ProjectPaths("demo"), "basic", 0)
    shutil.rmtree(store.output)
    finished = store.job.finished.rename(tmp_path / "finished")

    class FinishingExecutor(LostExecutor):
        def start_job(self, job):
            super().start_job(job)
            finished.rename(job.finished)

    executor = FinishingExecutor([Slot(1, None)])
    with ProgressDisplay(1) as display:
        assert Scheduler([store], executor, display, retrain=False).run_jobs() == []
    assert executor.starts == 1 and store.has_valid_output()
