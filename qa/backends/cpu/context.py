"""Training and inference on the CPU."""

import platform
from pathlib import Path

import torch

from qa.backends.context import DeviceContext
from qa.backends.cpu.jit import has_native_bfloat16, set_thread_count


class CpuContext(DeviceContext):
    def __init__(self, allow_bfloat16: bool) -> None:
        set_thread_count(torch.get_num_threads())
        super().__init__(torch.device("cpu"), allow_bfloat16 and has_native_bfloat16())

    def get_device_name(self) -> str:
        path = Path("/proc/cpuinfo")
        lines = path.read_text().splitlines() if path.exists() else []
        names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
        return names[0] if names else platform.processor()
