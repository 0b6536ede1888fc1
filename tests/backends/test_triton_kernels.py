"""The Triton kernels without a GPU: under Triton's interpreter, and compiled ahead of time."""

import dataclasses
import json
import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from qa import kernels
from qa.backends.cuda import recurrence
from qa.backends.cuda.self_check import compute_relative_error
from qa.kernels.dispatch import use_backend
from tests.backends.compile_kernels import SHARED_MEMORY_BYTES
from tests.conftest import ROOT, build_plan, copy_code
from tests.corpus import make_random_corpus
from tests.reference.comparison import assert_equals_reference

needs_interpreter = pytest.mark.skipif(torch.cuda.is_available(), reason="Triton compiles for this machine's GPU")
few_examples = settings(max_examples=4)
LENGTHS = st.lists(st.integers(1, 5), min_size=1, max_size=18).map(torch.tensor)
SIZE = st.integers(1, 40)


def assert_matches_reference(operation, *arguments):
    assert compute_relative_error(operation, arguments, torch.float32) < 2e-5


@needs_interpreter
@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize("gate_count", [3, 4])
@few_examples
@given(lengths=LENGTHS, input_size=SIZE, hidden_size=SIZE)
@example(lengths=torch.tensor([5, 1, 3] * 6), input_size=7, hidden_size=37)
@example(lengths=torch.tensor([2, 4]), input_size=8, hidden_size=16)
def test_recurrence(resident, gate_count, lengths, input_size, hidden_size):
    torch.manual_seed(0)
    width = gate_count * hidden_size
    parameters = [0.3 * torch.randn(2, width, *size) for size in ([input_size], [hidden_size], [], [])]
    inputs, initial = torch.randn(len(lengths), 6, input_size), torch.randn(len(lengths), 2 * hidden_size)
    config = dataclasses.replace(recurrence.plan_launch(hidden_size, gate_count, 2**20), resident=resident)
    with mock.patch.object(recurrence, "get_launch_config", return_value=config) as get_config:
        assert_matches_reference(kernels.bidirectional_rnn, inputs, lengths, *parameters, initial)
    assert get_config.called


@needs_interpreter
@few_examples
@given(SIZE, SIZE, st.sampled_from([1, 30]))
@example(35, 33, 30)
def test_additive_scores(length, hidden_size, scale):
    torch.manual_seed(0)
    queries, keys = (scale * torch.randn(1, length, hidden_size) for _ in range(2))
    keys[:, 0] = -queries[:, 0]  # large projections that cancel
    assert_matches_reference(kernels.additive_scores, queries, keys, torch.randn(hidden_size), torch.tensor([length]))


@needs_interpreter
@few_examples
@given(SIZE, st.integers(1, 150), st.integers(1, 5))
@example(37, 131, 3)
def test_feed_forward_operations(length, size, width):
    torch.manual_seed(0)
    states = [torch.randn(2, length, size) for _ in range(2)]
    assert_matches_reference(kernels.join_products, *states, torch.randn(2, 1, size))
    assert_matches_reference(kernels.narrow_linear, states[0], torch.randn(width, size))
    for dim in (1, 2):
        assert_matches_reference(lambda values, dim=dim: kernels.max_pool(values, dim), states[0])
    layer = torch.nn.Conv1d(size, 3, width, padding=width // 2)
    assert_matches_reference(lambda inputs: kernels.convolve(inputs, layer), states[0])
    symbols = torch.randint(1, 30, (length, 9)) * (torch.arange(9) < torch.arange(length)[:, None] + 1)
    assert_matches_reference(
        kernels.convolve_and_pool, symbols, torch.randn(30, 4), torch.randn(7, 4, width), torch.randn(7)
    )


@needs_interpreter
def test_model_on_the_cuda_operations_equals_the_reference_model():
    settings = {"parent": "char_deep", "self_attention": True, "pointnet": True, "pointnet_priming": True}
    config = (
        build_plan({"variants.it": settings | {"hidden_size": 5, "attention": "bidaf", "word_features": True}})
        .runs["it"]
        .model
    )
    with use_backend("cuda"):
        assert_equals_reference(config, *make_random_corpus([3, 1, 5]))


@pytest.mark.parametrize("capability", SHARED_MEMORY_BYTES)
def test_kernels_compile_within_the_assumed_shared_memory(capability):
    command = [sys.executable, "-m", "tests.backends.compile_kernels", str(capability), "lstm:100", "gru:200"]
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    output = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    results = list(map(json.loads, output.splitlines()))
    assert len({result["kernel"] for result in results}) == 8
    assert [r for r in results if not r["shared"] <= r["assumed"] <= SHARED_MEMORY_BYTES[capability]] == []


@needs_interpreter
def test_first_use_check_detects_a_faulty_kernel_and_caches_its_verdict(tmp_path):
    def run_check():
        code = "from qa.backends.cuda.verification import *; logging.basicConfig(level='INFO');"
        command = [sys.executable, "-c", f"{code} print(find_fast_path_problem('cpu', 'lstm', 3))"]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        return process.stdout.strip(), "Checking the GPU kernels" in process.stderr

    copy_code(tmp_path)
    assert [run_check(), run_check()] == [("None", True), ("None", False)]
    path = tmp_path / "qa/backends/cuda/recurrence_kernels.py"
    source = path.read_text()
    path.write_text(source.replace("grad_cell *= g1", "grad_cell *= g0"))
    assert run_check()[0].startswith("`bidirectional_rnn` differs from plain PyTorch")
    path.write_text(f"{source}\nraise RuntimeError('illegal address')\n")
    assert run_check()[0].startswith("its check failed with RuntimeError: illegal address")
