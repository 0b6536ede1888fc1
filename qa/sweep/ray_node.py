"""The Ray actor that trains. It holds one CPU run, or one GPU with all the runs that share it."""

import queue
import shutil
import tempfile
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock

from qa.files import write_bytes
from qa.runs.job import Job, JobProgress
from qa.runs.record import RECORD
from qa.sweep.capacity import MAX_RUNS_PER_GPU, count_gpu_slots, estimate_gpu_memory_bytes, measure_free_gpu_memory
from qa.sweep.executor import Event, JobFinished, run_job

Files = dict[str, bytes]  # by path within a directory


def write_files(directory: Path, files: Files) -> None:
    for name in sorted(files, key=lambda name: name.endswith(RECORD)):
        write_bytes(directory / name, files[name])


@dataclass
class _NodeJob:
    job: Job  # with this node's paths
    events: queue.SimpleQueue[Event] = field(default_factory=queue.SimpleQueue)
    sent_versions: dict[Path, tuple[int, int]] = field(default_factory=dict)

    def read_changed_files(self) -> Files:
        files = {}
        for path in [self.job.log, self.job.checkpoint, *self.job.finished.glob("[!.]*")]:
            try:
                version = (stat := path.stat()).st_mtime_ns, stat.st_size
                if self.sent_versions.get(path) != version:
                    files[str(path.relative_to(self.job.work))] = path.read_bytes()
                    self.sent_versions[path] = version
            except FileNotFoundError:
                pass
        return files


class TrainingActor:
    def __init__(self) -> None:
        self._jobs: dict[str, _NodeJob] = {}
        self._admission = threading.Condition()
        self._running_bytes: list[int] = []  # the GPU memory estimate of each job that is training
        free_bytes = measure_free_gpu_memory()[0] if ray.get_gpu_ids() else {}
        self._free_gpu_bytes = min(free_bytes.values(), default=None)

    def start_job(self, job: Job, data_key: str, data: list[Any], files: Files) -> tuple[list[Event], Files]:
        """`data` holds an object reference, so the data is transferred only if this node has no copy yet."""
        context = ray.get_runtime_context()
        node_directory = Path(context.get_temp_dir(), context.get_session_name(), "qa", context.get_node_id()[:16])
        node_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(node_directory / f"{data_key}.lock"):
            if not (node_directory / data_key).exists():
                write_files(node_directory / f"{data_key}.partial", ray.get(data[0]))
                (node_directory / f"{data_key}.partial").rename(node_directory / data_key)
        work = Path(tempfile.mkdtemp(dir=node_directory))
        self._jobs[job.name] = node_job = _NodeJob(replace(job, prepared=node_directory / data_key, work=work))
        write_files(work, files)
        node_job.read_changed_files()
        threading.Thread(target=self._run_job, args=(node_job,), daemon=True).start()
        return [], {}

    def _run_job(self, node_job: _NodeJob) -> None:
        """Wait until the GPU's memory has room for the job, and train it."""
        job_bytes = estimate_gpu_memory_bytes(node_job.job)

        def has_capacity() -> bool:
            if self._free_gpu_bytes is None:
                return len(self._running_bytes) < MAX_RUNS_PER_GPU
            largest = max([job_bytes, *self._running_bytes])
            return len(self._running_bytes) < count_gpu_slots(self._free_gpu_bytes, largest)

        with self._admission:
            self._admission.wait_for(has_capacity)
            self._running_bytes.append(job_bytes)
        try:
            node_job.events.put(run_job(node_job.job, node_job.events.put))
        finally:
            with self._admission:
                self._running_bytes.remove(job_bytes)
                self._admission.notify_all()

    def poll_job(self, name: str) -> tuple[list[Event], Files]:
        """Wait for an event. Return all queued events except superseded progress, and the files that changed."""
        node_job = self._jobs[name]
        events = [node_job.events.get()]
        while not node_job.events.empty():
            events = [*(event for event in events if not isinstance(event, JobProgress)), node_job.events.get()]
        files = node_job.read_changed_files()
        if isinstance(events[-1], JobFinished):
            shutil.rmtree(self._jobs.pop(name).job.work)
        return events, files
