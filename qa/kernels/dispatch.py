"""Selects the implementation of an operation from the device of its first argument."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, cast

import torch
from torch import Tensor

BACKENDS = ("cpu", "cuda")
_backend_override: ContextVar[str | None] = ContextVar("backend_override", default=None)


@cache
def _import_backend(name: str) -> ModuleType | None:
    return import_module(f"qa.backends.{name}.operations") if name in BACKENDS else None


def dispatch[Operation: Callable[..., Tensor]](reference: Operation) -> Operation:
    """Call the back end's function of the same name, or `reference` if it has none or returns NotImplemented."""

    @wraps(reference)
    def run_operation(tensor: Tensor, *arguments: Any, **options: Any) -> Tensor:
        backend = _import_backend(_backend_override.get() or tensor.device.type)
        kernel = getattr(backend, reference.__name__, None)
        result = kernel(tensor, *arguments, **options) if kernel else NotImplemented
        return reference(tensor, *arguments, **options) if result is NotImplemented else result

    return cast(Operation, run_operation)


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """In this thread, dispatch to the back end `name` regardless of the tensors' device."""
    token = _backend_override.set(name)
    try:
        yield
    finally:
        _backend_override.reset(token)


@contextmanager
def use_reference_backend() -> Iterator[None]:
    """In this thread, run every operation in plain PyTorch."""
    with use_backend("reference"):
        yield


def get_activation_dtype(tensor: Tensor) -> torch.dtype:
    """Return the autocast dtype if autocast is enabled, and otherwise the dtype of `tensor`."""
    device_type = tensor.device.type
    return torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else tensor.dtype
