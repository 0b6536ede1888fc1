"""Reporting that no GPU is usable. No torch, so that the sweep's own process starts quickly."""

import logging
import os
from pathlib import Path

from qa.errors import UserError

logger = logging.getLogger(__name__)


def is_gpu_visible() -> bool:
    """Whether the machine has an NVIDIA driver, and CUDA_VISIBLE_DEVICES does not hide all GPUs."""
    has_driver = any(Path(path).exists() for path in ("/dev/nvidiactl", "/dev/dxg"))  # the second under WSL
    return has_driver and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


def report_gpu_problem(problem: str, required: bool) -> None:
    """Raise if the GPU is `required`. Otherwise warn, unless the machine has no GPU or the user has hidden them."""
    if required:
        raise UserError(f"`device: cuda` needs a usable GPU, but {problem}. See docs/gpu.md, or set `device: auto`.")
    if is_gpu_visible():
        logger.warning("Using the CPU, because %s. See docs/gpu.md.", problem)
