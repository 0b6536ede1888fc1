"""The bridge between tensors and Numba: compilation, its cache and its threads."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba.core.caching import UserWideCacheLocator
from platformdirs import user_cache_path
from torch import Tensor

from qa.backends.cpu.simd import HAS_BFLOAT16_DOT

Array = np.ndarray
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


@cache
def _get_cache_directory() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = Path(numba.config.CACHE_DIR or user_cache_path(), "bidaf-ablation")
    return str(root / "kernels" / hashlib.sha256(sources).hexdigest()[:16])


class Locator(UserWideCacheLocator):
    """Keys the cache by the text of this whole package.

    Numba's own key misses a change to an inlined helper in another file, and differs between clones.
    """

    def get_cache_path(self) -> str:
        return _get_cache_directory()


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a function whose `prange` loop is shared between threads, and cache it on disk."""
    others = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator"
    try:
        return numba.njit(parallel=True, cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    except RuntimeError:  # the cache directory is not writable, so each process compiles
        return numba.njit(parallel=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = others


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper for inner loops. It cannot allocate, so its arrays need no reference counting."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return numba.njit(**options, **_OPTIONS)(function)


def to_flat_array(tensor: Tensor) -> Array:
    """The memory of a contiguous tensor as a vector. NumPy has no bfloat16, so it travels as uint16."""
    assert tensor.is_contiguous()
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy().reshape(-1)


def to_strided_array(tensor: Tensor) -> Array:
    """The memory from any tensor's first element to its last, for a kernel that receives the strides."""
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return to_flat_array(tensor.detach().as_strided([reach + 1], [1]))


def has_native_bfloat16() -> bool:
    """Whether both these kernels and oneDNN's matrix products have bfloat16 instructions."""
    return HAS_BFLOAT16_DOT and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def set_thread_count(count: int) -> None:
    # With OpenMP, Numba and PyTorch share one team of threads instead of spinning against each other.
    numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(count)
