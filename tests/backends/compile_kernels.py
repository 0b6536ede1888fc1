"""Compiles every Triton kernel ahead of time: python -m tests.backends.compile_kernels CAPABILITY RNN:HIDDEN_SIZE ...

Each kernel is specialized as the back end launches it. Prints a JSON line for each.
"""

import json
import sys
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from qa.backends.cuda import recurrence
from qa.backends.cuda.self_check import generate_cases
from qa.kernels.dispatch import use_backend

SHARED_MEMORY_BYTES = {80: 163 * 2**10, 89: 99 * 2**10, 90: 227 * 2**10}  # per block, from the CUDA programming guide


def compile_kernel(kernel, arguments, options, capability):
    values = dict(zip(kernel.arg_names, arguments, strict=False)) | options
    signature = {p.name: "constexpr" if p.is_constexpr else mangle_type(values[p.name]) for p in kernel.params}
    constants = {p.name: values[p.name] for p in kernel.params if p.is_constexpr}
    aligned = [p for p in kernel.params if p.name.endswith("_ptr") and not p.do_not_specialize_on_alignment]
    source = ASTSource(kernel, signature, constants, {(p.num,): [["tt.divisibility", 16]] for p in aligned})
    options = {name: options[name] for name in ("num_warps", "num_stages") if name in options}
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)


def record_launches(rnn, hidden_size, config):
    launches = []

    def record_launch(kernel, *arguments, grid, warmup, **options):
        launches.append((kernel, arguments, options))

    with (
        mock.patch.object(JITFunction, "run", record_launch),
        mock.patch.object(recurrence, "get_launch_config", return_value=config),
        use_backend("cuda"),
    ):
        for _, operation, arguments in generate_cases(rnn, hidden_size, "cpu", torch.bfloat16):
            operation(*(x.requires_grad_() if x.is_floating_point() else x for x in arguments)).sum().backward()
    return launches


def main():
    capability = int(sys.argv[1])
    for index, shape in enumerate(sys.argv[2:]):
        rnn, hidden_size = shape.split(":")
        config = recurrence.plan_launch(int(hidden_size), {"lstm": 4, "gru": 3}[rnn], SHARED_MEMORY_BYTES[capability])
        for kernel, arguments, options in record_launches(rnn, int(hidden_size), config):
            is_recurrent = "GATES" in options
            if is_recurrent or index == 0:
                binary = compile_kernel(kernel, arguments, options, capability)
                result = {
                    "kernel": f"{kernel.fn.__module__}.{kernel.fn.__name__}",
                    "shape": shape,
                    "shared": binary.metadata.shared,
                    "assumed": config.shared_memory_bytes if is_recurrent else 48 * 2**10,
                    "barriers": binary.asm["ptx"].count("bar.sync"),
                }
                print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
