"""Sending several arrays to the device in one asynchronous copy."""

from collections.abc import Mapping

import numpy as np
import torch

_ALIGNMENT_BYTES = 16


class PackedArrays:
    """One device buffer, with a view in `tensors` for each array. Its addresses are fixed, as a CUDA graph needs."""

    def __init__(self, template: Mapping[str, np.ndarray], device: torch.device) -> None:
        self._slices, size = {}, 0
        for name, array in template.items():
            self._slices[name] = slice(size, size + array.nbytes)
            size += array.nbytes + -array.nbytes % _ALIGNMENT_BYTES
        self._buffer = torch.empty(size, dtype=torch.uint8, device=device)
        self.tensors = {
            name: self._buffer[self._slices[name]].view(torch.from_numpy(array).dtype).view(array.shape)
            for name, array in template.items()
        }

    def upload(self, arrays: Mapping[str, np.ndarray]) -> None:
        """`arrays` have the shapes and dtypes of the template."""
        # PyTorch reuses pinned memory only after the copy from it has finished, so the host can run ahead.
        staging = torch.empty(len(self._buffer), dtype=torch.uint8, pin_memory=self._buffer.is_cuda)
        staging_bytes = staging.numpy()
        for name, array in arrays.items():
            staging_bytes[self._slices[name]] = array.reshape(-1).view(np.uint8)
        self._buffer.copy_(staging, non_blocking=True)
