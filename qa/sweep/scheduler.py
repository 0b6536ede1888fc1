"""Submitting runs to an executor until each has a valid output or has failed."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from typing import Protocol

from filelock import BaseFileLock, Timeout

from qa.errors import UserError
from qa.runs.job import Job, JobProgress
from qa.sweep.display import ProgressDisplay
from qa.sweep.executor import Event, Executor, JobFinished, JobWarning, WorkerLost

MAX_ATTEMPTS = 4  # of a run whose worker is lost without a new checkpoint
_POLL_INTERVAL_SECONDS = 0.5


class JobStore(Protocol):
    """A run's or a trial's."""

    @property
    def job(self) -> Job: ...

    @property
    def lock(self) -> BaseFileLock: ...

    def materialize_output(self) -> str | None:
        """Return a summary of the result, or None if the job needs training."""


NextStoreCallback = Callable[[JobStore], JobStore | None]  # returns what to train after a job that has succeeded


class Scheduler:
    def __init__(
        self,
        stores: Sequence[JobStore],
        executor: Executor,
        display: ProgressDisplay,
        retrain: bool,
        get_next: NextStoreCallback | None = None,
    ) -> None:
        self.executor, self.display, self.retrain, self.get_next = executor, display, retrain, get_next
        self.waiting = deque(stores)
        self.running: dict[str, JobStore] = {}
        self.locked_names: set[str] = set()  # of the runs that another command is training
        self.lost_counts: Counter[tuple[str, float]] = Counter()  # by run, and the time of its checkpoint
        self.failed_names: list[str] = []

    def run_jobs(self) -> list[str]:
        """Return the names of the runs that failed."""
        try:
            while self.waiting or self.running:
                self._start_waiting_jobs()
                if self.running:
                    for name, event in self.executor.poll_events(_POLL_INTERVAL_SECONDS):
                        self._handle_event(self.running[name], event)
                elif self.waiting:
                    time.sleep(_POLL_INTERVAL_SECONDS)
        finally:
            self.executor.close()
            for store in self.running.values():
                store.lock.release()
        return self.failed_names

    def _start_waiting_jobs(self) -> None:
        for _ in range(len(self.waiting)):
            if not self.executor.has_capacity():
                return
            store = self.waiting.popleft()
            name = store.job.name
            try:
                store.lock.acquire(blocking=False)
            except Timeout:
                if name not in self.locked_names:
                    self.display.print_message(name, "another command is training it")
                self.locked_names.add(name)
                self.waiting.append(store)
                continue
            self.running[name] = store
            if self.retrain or not self._complete_run(store):
                self.executor.start_job(store.job)
                self.display.report_start(name)

    def _handle_event(self, store: JobStore, event: Event) -> None:
        job = store.job
        match event:
            case JobProgress():
                self.display.update_progress(job.name, event)
            case JobWarning(message):
                self.display.print_message(job.name, message)
            case WorkerLost() if not self.retrain and self._complete_run(store):
                pass  # it had finished before its worker was lost
            case WorkerLost(reason):
                key = job.name, job.checkpoint.stat().st_mtime if job.checkpoint.exists() else 0
                self.lost_counts[key] += 1
                if self.lost_counts[key] >= MAX_ATTEMPTS:
                    self._fail_run(store, f"Its worker was lost {MAX_ATTEMPTS} times in a row. {reason}")
                else:
                    self.display.print_message(job.name, f"its worker was lost, so it is tried again. {reason}")
                    self.executor.start_job(job)
            case JobFinished(str(error)):
                self._fail_run(store, error)
            case JobFinished() if not self._complete_run(store):
                self._fail_run(store, f"Its files in {job.finished} are missing or fail their SHA-256 check.")

    def _complete_run(self, store: JobStore) -> bool:
        """Materialize the output of `store`. Return True if the run completed or failed, False if it needs training."""
        try:
            if outcome := store.materialize_output():
                self.running.pop(store.job.name).lock.release()
                self.display.report_success(store.job.name, outcome)
                if self.get_next and (next_store := self.get_next(store)):
                    self.waiting.append(next_store)
            return bool(outcome)
        except UserError as error:
            self._fail_run(store, str(error))
            return True

    def _fail_run(self, store: JobStore, error: str) -> None:
        self.running.pop(store.job.name).lock.release()
        self.failed_names.append(store.job.name)
        self.display.report_failure(store.job.name, error, store.job.log)
