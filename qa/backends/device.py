"""Selecting the device and the precision."""

import warnings
from functools import cache

import torch

from qa.backends.context import HOST_LOCK, DeviceContext
from qa.backends.gpu_errors import report_gpu_problem
from qa.config.run import RunConfig


def select_device(device: str, precision: str, rnn_shape: tuple[str, int] | None = None) -> DeviceContext:
    """`device` and `precision` are the settings of those names. CUDA_VISIBLE_DEVICES selects the GPU.

    For training, `rnn_shape` is the model's (`rnn`, `hidden_size`), for which the CUDA fast path is verified. Without
    it, a GPU runs plain PyTorch, which needs no compilation.
    """
    if device != "cpu":
        with HOST_LOCK:  # it waits for the GPU, which is an error while another run checks its step for such waits
            problem = find_gpu_problem()
        if problem is None:
            from qa.backends.cuda.context import create_cuda_context

            return create_cuda_context(precision == "auto", rnn_shape)
        report_gpu_problem(problem, required=device == "cuda")
    from qa.backends.cpu.context import CpuContext

    return CpuContext(precision == "auto")


def select_run_device(config: RunConfig) -> DeviceContext:
    return select_device(config.recipe.device, config.recipe.precision, (config.model.rnn, config.model.hidden_size))


@cache
def find_gpu_problem(index: int = 0) -> str | None:
    """Return why this build of torch cannot use GPU `index`, or None if it can."""
    build = f"torch {torch.__version__}"
    if torch.version.cuda is None:
        return f"{build} is built without CUDA"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            cause = _get_first_sentence(caught[0].message) if caught else "no GPU is visible"
            return f"{build} cannot initialize CUDA {torch.version.cuda}: {cause}"
        try:
            major, minor = torch.cuda.get_device_capability(index)
            oldest = min(int("".join(filter(str.isdigit, name))) for name in torch.cuda.get_arch_list())
            if 10 * major + minor < oldest:
                return f"{torch.cuda.get_device_name(index)} is sm_{major}{minor}, and {build} starts at sm_{oldest}"
            torch.ones(1, device=f"cuda:{index}").item()
        except RuntimeError as error:
            return f"{build} cannot run a kernel on GPU {index}: {_get_first_sentence(error)}"
    return None


def _get_first_sentence(message: object) -> str:
    return str(message).splitlines()[0].partition(". ")[0].rstrip(".")
