"""The interface between the scheduler and the machines that train, and what a worker does with a job."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import get_ident
from typing import Protocol

from qa.errors import DeviceLostError, UserError
from qa.logs import configure_logging, logger, redirect_thread_output
from qa.runs.job import LOG_INTERVAL_SECONDS, Job, JobProgress


@dataclass(frozen=True)
class JobWarning:
    message: str


@dataclass(frozen=True)
class JobFinished:
    error: str | None = None


@dataclass(frozen=True)
class WorkerLost:
    """The job's process, GPU context or machine is gone. The job can be retried from its checkpoint."""

    reason: str


Event = JobProgress | JobWarning | JobFinished | WorkerLost


class Executor(Protocol):
    def describe_resources(self) -> str: ...

    def has_capacity(self) -> bool: ...

    def start_job(self, job: Job) -> None: ...

    def poll_events(self, timeout: float) -> list[tuple[str, Event]]:
        """With the name of each one's job. At `JobFinished`, the run's files are in its local work directory."""

    def close(self) -> None:
        """Stop the jobs that are still running."""


def build_thread_environment(thread_count: int) -> dict[str, str]:
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(thread_count))


def get_requested_thread_count() -> int | None:
    value = os.environ.get("OMP_NUM_THREADS", "")
    return (int(value) or None) if value.isdigit() else None


class _WarningForwarder(logging.Handler):
    """Passes the creating thread's warnings to `on_event`, so that the user sees them without opening the log."""

    def __init__(self, on_event: Callable[[Event], None]) -> None:
        super().__init__()
        self._on_event, self._thread_id = on_event, get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread_id and record.levelno == logging.WARNING:
            self._on_event(JobWarning(record.getMessage()))


def run_job(job: Job, on_event: Callable[[Event], None]) -> JobFinished | WorkerLost:
    """Train, with all of this thread's output in the run's log."""
    last_log_time = -float("inf")

    def report_progress(progress: JobProgress) -> None:
        nonlocal last_log_time
        if time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            logger.info("%s", progress)
            last_log_time = time.monotonic()
        on_event(progress)

    configure_logging()
    logger.addHandler(forwarder := _WarningForwarder(on_event))
    try:
        with job.log.open("a", 1, "utf-8") as log, redirect_thread_output(log):
            logger.info("Started at %s.", time.strftime("%Y-%m-%d %H:%M:%S"))
            try:
                job.run_training(report_progress)
            except UserError as error:
                logger.error("error: %s", error)
                return JobFinished(str(error))
            except Exception as error:
                logger.exception("The run failed.")
                if isinstance(error, DeviceLostError):
                    return WorkerLost(f"The GPU reported a fault: {error}")
                return JobFinished(f"{type(error).__name__}: {error}")
    except OSError as error:
        return JobFinished(f"Could not write {job.log}: {error.strerror}.")
    finally:
        logger.removeHandler(forwarder)
    return JobFinished()
