"""How many runs this machine can train concurrently, and the resources of each."""

import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import joblib
import psutil

from qa.backends.gpu_errors import is_gpu_visible, report_gpu_problem
from qa.data.prepared import PreparedDataset
from qa.runs.job import Job
from qa.sweep.executor import build_thread_environment

MAX_RUNS_PER_GPU = 8
_PROCESS_BYTES = 700 * 2**20
_CUDA_PROCESS_BYTES = 1500 * 2**20  # additional, on the host and on the GPU
_GPU_RUN_BYTES = 1500 * 2**20  # for evaluation batches and library workspaces
_BYTES_PER_STATE = 400  # for each token of the largest batch and each unit of H
_GPU_BYTES_PER_STATE = 1000  # more, since the graphs of all batch shapes keep their memory


@dataclass(frozen=True)
class Resources:
    cores: int
    memory: int  # free bytes
    gpus: dict[str, int]  # free bytes, by the identifier that CUDA_VISIBLE_DEVICES takes


@dataclass(frozen=True)
class Demand:
    """Of a set of jobs. Memory is that of the largest, in bytes."""

    run_count: int
    memory: int
    gpu_memory: int = 0
    has_cpu_runs: bool = False  # that need cores even where there are GPUs


@dataclass(frozen=True)
class Slot:
    threads: int
    gpu: str | None

    @property
    def environment(self) -> dict[str, str]:
        return build_thread_environment(self.threads) | {"CUDA_VISIBLE_DEVICES": self.gpu or ""}


def _count_states(job: Job) -> int:
    return job.config.recipe.batch_size * job.config.recipe.max_passage_tokens * job.config.model.hidden_size


def _count_data_bytes(job: Job) -> int:
    return sum(path.stat().st_size for path in PreparedDataset(job.prepared).list_files())


def estimate_memory_bytes(job: Job, uses_gpu: bool = False) -> int:
    """On the host. Without a GPU, the estimate is above every peak in docs/performance.md."""
    return (
        _PROCESS_BYTES
        + 2 * _CUDA_PROCESS_BYTES * uses_gpu
        + _count_data_bytes(job)
        + _BYTES_PER_STATE * _count_states(job)
    )


def estimate_gpu_memory_bytes(job: Job) -> int:
    """An estimate from the sizes of the tensors. It has not been measured on a GPU."""
    return _GPU_RUN_BYTES + _count_data_bytes(job) + _GPU_BYTES_PER_STATE * _count_states(job)


def estimate_demand(jobs: Sequence[Job]) -> Demand:
    has_cpu_runs = any(job.config.recipe.device == "cpu" for job in jobs)
    memory, gpu_memory = max(map(estimate_memory_bytes, jobs)), max(map(estimate_gpu_memory_bytes, jobs))
    return Demand(len(jobs), memory, gpu_memory, has_cpu_runs)


def count_gpu_slots(free_bytes: int, run_bytes: int) -> int:
    return min(MAX_RUNS_PER_GPU, max(1, (free_bytes - _CUDA_PROCESS_BYTES) // run_bytes))


def plan_slots(resources: Resources, demand: Demand, jobs: int | None, threads: int | None) -> list[Slot]:
    """`jobs` and `threads` are the user's, where given."""
    slot_counts = {gpu: count_gpu_slots(free, demand.gpu_memory) for gpu, free in resources.gpus.items()}
    gpu_ids = [gpu for turn in range(MAX_RUNS_PER_GPU) for gpu, count in slot_counts.items() if turn < count]
    limits = [len(gpu_ids)] if gpu_ids else []
    if demand.has_cpu_runs or not gpu_ids:
        limits += [resources.cores // (threads or 1), resources.memory // demand.memory]
    slot_count = max(1, min(jobs or min(limits), demand.run_count))
    threads = threads or max(1, resources.cores // slot_count)
    return [Slot(threads, gpu_ids[index % len(gpu_ids)] if gpu_ids else None) for index in range(slot_count)]


def read_cgroup_memory_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control groups, v1 or v2, and of their ancestors, where Slurm sets them."""
    membership, paths = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group_name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            group = Path(group_name.lstrip("/"))
            paths += [root / "sys/fs/cgroup" / mount / ancestor / name for ancestor in (group, *group.parents)]
    return [int(text) for path in paths if path.exists() and (text := path.read_text().strip()).isdigit()]


def find_resources(jobs: Sequence[Job]) -> Resources:
    """Within this process's affinity, and its container's limits. GPUs that torch cannot use are reported."""
    memory = min([psutil.virtual_memory().available, *read_cgroup_memory_limits()])
    devices = {job.config.recipe.device for job in jobs}
    gpus: dict[str, int] = {}
    if "cuda" in devices or ("auto" in devices and is_gpu_visible()):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # so that this process holds no GPU memory
            gpus, problem = pool.submit(measure_free_gpu_memory).result()
        if problem and not gpus:
            report_gpu_problem(problem, required="cuda" in devices)
    return Resources(joblib.cpu_count(), memory, gpus)


def measure_free_gpu_memory() -> tuple[dict[str, int], str | None]:
    """Return the free bytes of each usable GPU, and why one of the others is unusable."""
    import torch

    from qa.backends.device import find_gpu_problem

    # `device_count` also counts the GPUs that CUDA cannot open.
    problems = [find_gpu_problem(index) for index in range(max(1, torch.cuda.device_count()))]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu_ids = visible.split(",") if visible else list(map(str, range(len(problems))))
    free = {gpu_ids[index]: torch.cuda.mem_get_info(index)[0] for index, problem in enumerate(problems) if not problem}
    return free, next(filter(None, problems), None)
