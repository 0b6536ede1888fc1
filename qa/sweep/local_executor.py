"""Training in worker processes on this machine.

A CPU run has a process of its own. The runs on one GPU are threads of one process, since separate processes would
only take turns on it. If that process dies, each of its runs resumes in a process of its own, so that only the run
that caused the fault can fail.
"""

import os
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait

from qa.processes import exit_with_parent
from qa.runs.job import Job
from qa.sweep.capacity import Slot
from qa.sweep.executor import Event, JobFinished, WorkerLost, run_job

# After a short run a CPU worker is reused, since starting one costs seconds. A long run's successor starts with an
# empty heap, and its peak memory is its own.
_SHORT_RUN_SECONDS = 60


def _serve_jobs(connection: Connection, use_threads: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the sweep handles Ctrl-C, and stops its workers
    exit_with_parent()
    send_lock = threading.Lock()

    def send_event(name: str, event: Event) -> None:
        with send_lock:
            connection.send((name, event))

    def serve_job(job: Job) -> None:
        with suppress(ConnectionError):
            send_event(job.name, run_job(job, partial(send_event, job.name)))

    with suppress(EOFError, ConnectionError):
        while True:
            job = connection.recv()
            if use_threads:
                threading.Thread(target=serve_job, args=(job,), daemon=True).start()
            else:  # on the main thread, whose heap `tune_process` configures
                serve_job(job)


class _Worker:
    def __init__(self, slot: Slot, shared: bool) -> None:
        self.slot, self.shared = slot, shared
        self.jobs: dict[str, tuple[int, float]] = {}  # by name: the index of its slot, and its start time
        context = get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(target=_serve_jobs, args=(child_connection, shared))
        original_environment = dict(os.environ)
        os.environ.update(slot.environment)  # libraries read it as they load
        try:
            self.process.start()
        finally:
            os.environ.clear()
            os.environ.update(original_environment)
        child_connection.close()

    def describe_exit(self) -> str:
        self.process.join()
        code = self.process.exitcode or 0
        hint = " It may have run out of memory: lower --jobs." * (code == -signal.SIGKILL)
        return f"Its process ended with {signal.Signals(-code).name if code < 0 else code}.{hint}"

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class LocalExecutor:
    def __init__(self, slots: list[Slot]) -> None:
        self.slots = slots
        self.workers: list[_Worker] = []
        self._isolated: set[str] = set()  # the jobs that were in a shared process when it died

    def describe_resources(self) -> str:
        gpu_count = len({slot.gpu for slot in self.slots} - {None})
        detail = f"GPUs: {gpu_count}" if gpu_count else f"threads each: {self.slots[0].threads}"
        return f"{len(self.slots)} at a time, {detail}"

    def _get_free_slot_indices(self) -> set[int]:
        return set(range(len(self.slots))) - {index for worker in self.workers for index, _ in worker.jobs.values()}

    def has_capacity(self) -> bool:
        return bool(self._get_free_slot_indices())

    def start_job(self, job: Job) -> None:
        index = min(self._get_free_slot_indices())
        slot = self.slots[index]
        if job.config.recipe.device == "cpu":
            slot = Slot(slot.threads, None)
        shared = slot.gpu is not None and job.name not in self._isolated
        reusable = (
            worker
            for worker in self.workers
            if (worker.slot, worker.shared) == (slot, shared) and (shared or not worker.jobs)
            if worker.process.is_alive()
        )
        if (worker := next(reusable, None)) is None:
            self.workers.append(worker := _Worker(slot, shared))
        worker.jobs[job.name] = index, time.monotonic()
        with suppress(ConnectionError):  # `poll_events` reports a dead worker
            worker.connection.send(job)

    def poll_events(self, timeout: float) -> list[tuple[str, Event]]:
        ready = wait([worker.connection for worker in self.workers], timeout)
        ready_workers = [worker for worker in self.workers if worker.connection in ready]
        return [event for worker in ready_workers for event in self._receive_events(worker)]

    def _receive_events(self, worker: _Worker) -> list[tuple[str, Event]]:
        try:
            name, event = worker.connection.recv()
        except (EOFError, ConnectionError):
            return self._abandon_worker(worker, worker.describe_exit())
        if isinstance(event, WorkerLost):
            return self._abandon_worker(worker, event.reason)
        if isinstance(event, JobFinished):
            _, start_time = worker.jobs.pop(name)
            if not worker.shared and (event.error or time.monotonic() - start_time > _SHORT_RUN_SECONDS):
                self._stop_worker(worker)
        return [(name, event)]

    def _abandon_worker(self, worker: _Worker, reason: str) -> list[tuple[str, Event]]:
        self._stop_worker(worker)
        if not worker.shared:
            return [(name, JobFinished(reason)) for name in worker.jobs]
        self._isolated.update(worker.jobs)
        return [(name, WorkerLost(reason)) for name in worker.jobs]

    def _stop_worker(self, worker: _Worker) -> None:
        worker.stop()
        self.workers.remove(worker)

    def close(self) -> None:
        while self.workers:
            self.workers.pop().stop()
