"""Runs `self_check` in a subprocess on first use of a GPU, driver and code version, and caches its verdict.

A subprocess is used because a faulty kernel can crash or hang its process, or corrupt its CUDA context.
"""

import hashlib
import importlib.metadata
import json
import logging
import os
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock
from platformdirs import user_cache_path

from qa.errors import UserError
from qa.files import hash_json, write_json

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[2]
_TIMEOUT_SECONDS = 300
_thread_locks: dict[tuple[str, str, int], threading.Lock] = {}


def find_fast_path_problem(device: str, rnn: str, hidden_size: int) -> str | None:
    """Return why the fast path must not be used for this RNN on `device`, or None if it equals plain PyTorch."""
    with _thread_locks.setdefault((device, rnn, hidden_size), threading.Lock()):
        return _get_verdict(device, rnn, hidden_size)


@cache
def _get_verdict(device: str, rnn: str, hidden_size: int) -> str | None:
    try:
        key = hash_json([_describe_environment(device), rnn, hidden_size])
    except Exception as error:
        return f"the GPU, its driver or Triton could not be identified ({error!r})"
    path = user_cache_path("bidaf-ablation") / "gpu-checks" / f"{key[:16]}.json"
    with ExitStack() as stack:
        with suppress(OSError):  # without a writable cache, each process runs the check
            stack.enter_context(FileLock(path.with_suffix(".lock")))
        with suppress(OSError, ValueError, KeyError):
            return json.loads(path.read_bytes())["mismatch"]
        logger.info("Checking the GPU kernels for rnn=%s, hidden_size=%d against plain PyTorch.", rnn, hidden_size)
        command = [sys.executable, "-m", "qa.backends.cuda.self_check", device, rnn, str(hidden_size)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(_PACKAGE.parent), *sys.path])}
        try:
            process = subprocess.run(
                command, cwd=_PACKAGE.parent, env=environment, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"its check did not finish within {_TIMEOUT_SECONDS} s"
        if process.returncode:  # not cached: the cause may be transient, such as a full GPU
            last_line = (process.stderr.strip().splitlines() or [f"exit status {process.returncode}"])[-1]
            return f"its check failed with {last_line}. For details, run `python {' '.join(command[1:])}`."
        verdict = json.loads(process.stdout.splitlines()[-1])
        with suppress(UserError, OSError):
            write_json(path, verdict)
        return verdict["mismatch"]


def _describe_environment(device: str) -> list[str]:
    files = sorted([*(_PACKAGE / "backends/cuda").glob("*.py"), *(_PACKAGE / "kernels").glob("*.py")])
    code_hash = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    versions = [code_hash, str(torch.__version__), importlib.metadata.version("triton")]
    if device != "cuda":
        return versions
    import pynvml

    pynvml.nvmlInit()
    try:
        return [*versions, torch.cuda.get_device_name(), pynvml.nvmlSystemGetDriverVersion()]
    finally:
        pynvml.nvmlShutdown()
