"""Process-wide settings for training, and the process's memory use and library versions."""

import ctypes
import os
import platform
import resource
import sys
from functools import cache

import torch

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@cache
def tune_process() -> None:
    """Call before the first use of a device, and only in a process that this project started."""
    torch.set_flush_denormal(True)  # before any worker thread starts, so that they inherit it
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # makes cuBLAS deterministic
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # or streams would share hardware queues
    if _GLIBC:
        # Keep freed memory: otherwise every large tensor starts with a page fault for each of its pages.
        trim_threshold, mmap_max = -1, -4
        _GLIBC.mallopt(trim_threshold, 2**31 - 1)
        _GLIBC.mallopt(mmap_max, 0)


def release_memory() -> None:
    """Return the heap's free pages, which would otherwise accumulate as it fragments."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def get_peak_memory_mb() -> int:
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def get_library_versions() -> dict[str, str]:
    packages = [name for name in ("torch", "numba", "numpy", "triton") if name in sys.modules]
    return {"python": platform.python_version()} | {name: str(sys.modules[name].__version__) for name in packages}
