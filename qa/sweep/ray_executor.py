"""Training on a Ray cluster whose nodes share no files with this machine.

The code goes with the Ray job, and a study's data once to each node that needs it. Checkpoints and logs come back as
they are written, so a run that loses its node continues on another. A CPU run has an actor of its own, and the runs on
one GPU share an actor. If a shared actor is lost, each of its runs resumes in an actor of its own.
"""

import logging
import os
import socket
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import qa
from qa.data.prepared import PreparedDataset
from qa.errors import UserError
from qa.files import hash_json
from qa.runs.job import Job
from qa.sweep.capacity import MAX_RUNS_PER_GPU, estimate_memory_bytes
from qa.sweep.executor import Event, JobFinished, WorkerLost, build_thread_environment, get_requested_thread_count

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
try:
    import ray

    from qa.sweep.ray_node import TrainingActor, write_files
except ModuleNotFoundError as error:
    raise UserError("--ray needs Ray. Install this project's `ray` extra, or `pip install ray`.") from error

_CONNECT_TIMEOUT_SECONDS = 10
_QUEUED_PER_SLOT = 2  # more are requested than fit, so that an autoscaler sees the demand


@dataclass(eq=False)
class _Actor:
    handle: Any
    shared: bool
    jobs: dict[str, Job] = field(default_factory=dict)


def _check_connection(address: str) -> None:
    """Ray would keep retrying a wrong address for many minutes."""
    if address != "auto":
        try:
            url = urlsplit(address if "://" in address else f"//{address}")
            if not (url.hostname and url.port):
                raise ValueError
            socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_SECONDS).close()
        except ValueError as error:
            raise UserError(f"--ray should be the head's HOST:PORT, or auto; got {address}.") from error
        except OSError as error:
            raise UserError(f"Nothing answers at {address} ({error}). Is the Ray cluster up?") from error


def _count_gpus() -> int:
    return int(ray.cluster_resources().get("GPU", 0))


class RayExecutor:
    def __init__(self, address: str, jobs: int | None) -> None:
        self._job_limit, self._threads = jobs, get_requested_thread_count() or 1
        self._data_references: dict[str, Any] = {}  # by fingerprint
        self._actors: list[_Actor] = []
        self._calls: dict[Any, tuple[Job, _Actor]] = {}  # one pending call for each running job
        self._isolated: set[str] = set()  # the jobs that were in a shared actor when it was lost
        variables = build_thread_environment(self._threads)
        environment = {"py_modules": [qa], "excludes": ["__pycache__"], "env_vars": variables}
        _check_connection(address)
        try:
            ray.init(address, runtime_env=environment, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise UserError(f"Could not join the Ray cluster at {address}: {error}") from error
        self._actor_class = ray.remote(TrainingActor)

    def describe_resources(self) -> str:
        node_count = sum(node["Alive"] for node in ray.nodes())
        return f"on Ray, nodes: {node_count}, GPUs: {_count_gpus()}, threads each: {self._threads}"

    def has_capacity(self) -> bool:
        cpu_slot_count = _QUEUED_PER_SLOT * max(1, ray.cluster_resources().get("CPU", 0) // self._threads)
        return len(self._calls) < (self._job_limit or MAX_RUNS_PER_GPU * _count_gpus() or cpu_slot_count)

    def start_job(self, job: Job) -> None:
        data = PreparedDataset(job.prepared)
        key = hash_json({name: test.summary.fingerprint for name, test in data.load_tests().items()})
        if key not in self._data_references:
            files = {str(path.relative_to(job.prepared)): path.read_bytes() for path in data.list_files()}
            self._data_references[key] = ray.put(files)
        actor = self._select_actor(job)
        actor.jobs[job.name] = job
        files = {path.name: path.read_bytes() for path in (job.checkpoint, job.log) if path.exists()}
        self._calls[actor.handle.start_job.remote(job, key, [self._data_references[key]], files)] = job, actor

    def _select_actor(self, job: Job) -> _Actor:
        """Every GPU gets a run before any gets a second."""
        device, gpu_count = job.config.recipe.device, _count_gpus()
        on_gpu = device == "cuda" or (device == "auto" and gpu_count > 0)
        shared = on_gpu and job.name not in self._isolated
        available = [actor for actor in self._actors if actor.shared and len(actor.jobs) < MAX_RUNS_PER_GPU]
        if shared and available and sum(actor.shared for actor in self._actors) >= gpu_count:
            return min(available, key=lambda actor: len(actor.jobs))
        resources = {"num_cpus": self._threads, "num_gpus": int(on_gpu), "memory": estimate_memory_bytes(job)}
        handle = self._actor_class.options(**resources, max_concurrency=MAX_RUNS_PER_GPU).remote()
        self._actors.append(_Actor(handle, shared))
        return self._actors[-1]

    def poll_events(self, timeout: float) -> list[tuple[str, Event]]:
        ray.wait(list(self._calls), timeout=timeout)
        ready, _ = ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)
        return [event for call in ready if call in self._calls for event in self._receive_events(call)]

    def _receive_events(self, call: Any) -> list[tuple[str, Event]]:
        job, actor = self._calls.pop(call)
        events: list[Event]
        try:
            events, files = ray.get(call)
            write_files(job.work, files)
        except (ray.exceptions.RayTaskError, UserError) as error:
            events = [JobFinished(str(getattr(error, "cause", error)))]
        except ray.exceptions.RayError as error:
            events = [WorkerLost(str(error).strip().splitlines()[-1])]
        match events[-1:]:
            case [WorkerLost() as lost]:
                self._stop_actor(actor)
                self._isolated.update(actor.jobs if actor.shared else ())
                return [(name, lost) for name in actor.jobs]
            case [JobFinished(error_message)]:
                if error_message is None:
                    job.checkpoint.unlink(missing_ok=True)
                del actor.jobs[job.name]
                if not actor.jobs:
                    self._stop_actor(actor)
            case _:
                self._calls[actor.handle.poll_job.remote(job.name)] = job, actor
        return [(job.name, event) for event in events]

    def _stop_actor(self, actor: _Actor) -> None:
        ray.kill(actor.handle)
        self._actors.remove(actor)
        self._calls = {call: entry for call, entry in self._calls.items() if entry[1] is not actor}

    def close(self) -> None:
        ray.shutdown()  # which also stops its actors
