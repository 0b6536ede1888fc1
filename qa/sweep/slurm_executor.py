"""Training as Slurm jobs, one for each run, submitted through submitit. The nodes share the project's directory.

A job is known by its name, which is unique to its work directory. So a sweep that is started again takes over the
jobs of one that was killed, and no run trains twice at once.
"""

import os
import pickle
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from qa.errors import UserError
from qa.files import hash_json, write_bytes
from qa.runs.job import Job, JobProgress
from qa.sweep.capacity import estimate_memory_bytes
from qa.sweep.executor import (
    Event,
    JobFinished,
    WorkerLost,
    build_thread_environment,
    get_requested_thread_count,
    run_job,
)

DEFAULT_JOB_LIMIT = 64  # queued or running
_QUEUE_INTERVAL_SECONDS = 5  # between calls of squeue, and between a job's progress reports
_FILE_DELAY_SECONDS = 10  # that a shared file system may take to show the last events of a job that has ended
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task")


def _get_slurm_directory(job: Job) -> Path:
    return job.work / "slurm"


def _get_events_path(job: Job) -> Path:
    return _get_slurm_directory(job) / "events"


def _get_job_name(job: Job) -> str:
    return f"qa-{job.name}-{hash_json(str(job.work.resolve()))[:8]}"


def _run_on_node(job: Job) -> None:
    """Train, and keep the job's warnings and its latest event in a file."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit would ignore it, and hold the node until SIGKILL
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # it announces the time limit, but there is always a checkpoint
    events: list[Event] = []
    last_write_time = -float("inf")

    def write_event(event: Event) -> None:
        nonlocal last_write_time
        events[:] = [*(earlier for earlier in events if not isinstance(earlier, JobProgress)), event]
        if not isinstance(event, JobProgress) or time.monotonic() - last_write_time >= _QUEUE_INTERVAL_SECONDS:
            write_bytes(_get_events_path(job), pickle.dumps(events))
            last_write_time = time.monotonic()

    write_event(run_job(job, write_event))


@dataclass
class _SubmittedJob:
    job: Job
    last_queued_time: float
    seen_events: list[Event]


class SlurmExecutor:
    def __init__(self, options: Mapping[str, str], jobs: int | None) -> None:
        """`options` are sbatch's, without their dashes. A flag's value is empty."""
        if not shutil.which("sbatch"):
            raise UserError("--slurm needs `sbatch`. Run it on a login node of the cluster.")
        self._options, self._job_limit = options, jobs or DEFAULT_JOB_LIMIT
        self._threads = int(options.get("cpus-per-task") or get_requested_thread_count() or 1)
        self._jobs: dict[str, _SubmittedJob] = {}
        self._queue_time = time.monotonic()
        queue = _run_slurm_command("squeue", "--me", "--noheader", "--format=%j")
        if queue.returncode:
            raise UserError(f"Slurm does not answer: {queue.stderr.strip()}")
        self._inherited_names = set(queue.stdout.split())

    def describe_resources(self) -> str:
        return f"on Slurm, up to {self._job_limit} jobs at a time, threads each: {self._threads}"

    def has_capacity(self) -> bool:
        return len(self._jobs) < self._job_limit

    def start_job(self, job: Job) -> None:
        self._jobs[job.name] = _SubmittedJob(job, time.monotonic(), [])
        if _get_job_name(job) in self._inherited_names:
            self._inherited_names.remove(_get_job_name(job))
            return
        _get_events_path(job).unlink(missing_ok=True)
        options: dict[str, str | int | bool] = {"cpus-per-task": self._threads, "requeue": True}
        if not any(name.startswith("mem") for name in self._options):
            uses_gpu = any(name in self._options for name in _GPU_OPTIONS)
            options["mem"] = f"{estimate_memory_bytes(job, uses_gpu) // 2**20}M"
        executor = submitit.SlurmExecutor(_get_slurm_directory(job))
        executor.update_parameters(
            job_name=_get_job_name(job),
            time=None,
            wckey=None,
            use_srun=False,
            stderr_to_stdout=True,
            setup=[f"export {name}={value}" for name, value in build_thread_environment(self._threads).items()],
            additional_parameters=options | {name: value or True for name, value in self._options.items()},
        )
        try:
            executor.submit(_run_on_node, job)
        except (FailedJobError, FailedSubmissionError) as error:
            raise UserError(f"Slurm refused {job.name}: {str(error).strip()}") from error

    def poll_events(self, timeout: float) -> list[tuple[str, Event]]:
        time.sleep(timeout)
        if time.monotonic() - self._queue_time >= _QUEUE_INTERVAL_SECONDS:
            self._read_queue()
        return [(name, event) for name, entry in list(self._jobs.items()) for event in self._receive_events(entry)]

    def _read_queue(self) -> None:
        """While the controller does not answer, every job counts as queued."""
        queue, self._queue_time = _run_slurm_command("squeue", "--me", "--noheader", "--format=%j"), time.monotonic()
        for entry in self._jobs.values():
            if queue.returncode or _get_job_name(entry.job) in queue.stdout.split():
                entry.last_queued_time = self._queue_time

    def _receive_events(self, entry: _SubmittedJob) -> list[Event]:
        path = _get_events_path(entry.job)
        stored: list[Event] = pickle.loads(path.read_bytes()) if path.exists() else []
        events, entry.seen_events = [event for event in stored if event not in entry.seen_events], stored
        has_ended = any(isinstance(event, JobFinished | WorkerLost) for event in events)
        if not has_ended and self._queue_time - entry.last_queued_time > _FILE_DELAY_SECONDS:
            has_ended = True
            events.append(WorkerLost(f"Its Slurm job ended early. Slurm's output is in {path.parent}."))
        if has_ended:
            del self._jobs[entry.job.name]
        return events

    def close(self) -> None:
        for entry in self._jobs.values():
            _run_slurm_command("scancel", "--me", f"--name={_get_job_name(entry.job)}")


def _run_slurm_command(*command: str) -> subprocess.CompletedProcess[str]:
    """Variables such as SQUEUE_PARTITION would hide jobs."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.run(command, capture_output=True, text=True, env=environment)
