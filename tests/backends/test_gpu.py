"""Tests that need a GPU. They need neither spaCy nor DVC. `benchmarks.cuda` checks every variant."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from qa.backends.cuda import recurrence
from qa.backends.cuda.context import CudaContext
from qa.backends.cuda.self_check import compute_relative_error, generate_cases
from qa.errors import UserError
from qa.model.attention import AttentionFlow
from qa.runs.record import PREDICTIONS, WEIGHTS
from qa.training import loop
from qa.training.trainer import Trainer
from tests.backends.compile_kernels import SHARED_MEMORY_BYTES
from tests.conftest import build_plan
from tests.corpus import make_random_corpus, write_random_dataset
from tests.reference.comparison import assert_equals_reference

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
LENGTHS = list(range(3, 90))


def build_config(parent="char_multi", **settings):
    defaults = {"parent": parent, "word_dropout": 0.1, "batch_size": 8, "epochs": 4, "device": "cuda"}
    return build_plan({"variants.it": defaults | settings}, "paper").runs["it"]


@pytest.fixture
def train(tmp_path):
    data = write_random_dataset(tmp_path / "data", LENGTHS)

    def train(name, config, seed=0, on_progress=lambda *_: None):
        record = loop.train_run(config, data, seed, tmp_path / name, tmp_path / f"{name}.checkpoint", on_progress)
        return record.hardware.execution, record.sha256[WEIGHTS], record.sha256[PREDICTIONS]

    return train


def compute_loss_trace(config, use_graphs):
    with CudaContext(config.recipe.precision == "auto", fast_path=True).activate() as context:
        context.use_graphs = use_graphs
        trainer = Trainer(config, *make_random_corpus(LENGTHS), 0, context)
        losses = [trainer.step(trainer.get_next_examples()).item() for _ in range(16)]
    return losses, context.use_graphs


@pytest.mark.parametrize("settings", [{}, {"parent": "best_squad2"}, {"precision": "float32"}])
def test_graph_replay_equals_eager_steps(settings):
    config = build_config(**settings)
    assert compute_loss_trace(config, True) == (compute_loss_trace(config, False)[0], True)


def test_concurrent_runs_equal_separate_runs_while_another_fails(train):
    configs = [build_config(), build_config("pointnet", optimizer="muon", learning_rate=0.003), build_config()]
    expected = [train(f"alone{seed}", config, seed) for seed, config in enumerate(configs)]
    with ThreadPoolExecutor(4) as executor:
        diverging = executor.submit(train, "diverging", build_config(optimizer="adam", learning_rate=1e37))
        futures = [executor.submit(train, f"shared{seed}", config, seed) for seed, config in enumerate(configs)]
    assert [future.result() for future in futures] == expected
    assert expected[0][0] == "triton-graphs" and expected[0] != expected[2]
    assert isinstance(diverging.exception(), UserError)


def test_resumed_run_equals_uninterrupted_run(train, monkeypatch):
    def interrupt(step, *_):
        if step >= 20:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train("resumed", build_config(), on_progress=interrupt)
    steps = []
    assert train("resumed", build_config(), 0, lambda step, *_: steps.append(step)) == train("whole", build_config())
    assert steps[0] > 20


@pytest.mark.parametrize(
    ("side_effect", "reason"),
    [
        (lambda module, c: c.sum().item(), "synchronizing"),
        (lambda module, c: len(c) > 2 and c.sum().item(), "captur"),  # the trial step has two examples
        (lambda module, c: random.random(), "the state of `random`"),
    ],
)
def test_layer_that_cannot_be_captured_runs_eagerly(side_effect, reason, train, monkeypatch, caplog):
    expected, forward = train("captured", build_config()), AttentionFlow.forward

    def forward_with_side_effect(module, c, *arguments):
        side_effect(module, c)
        return forward(module, c, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(AttentionFlow, "forward", forward_with_side_effect)
        assert train("eager", build_config()) == ("triton-eager", *expected[1:])
    assert "run eagerly" in caplog.text and reason in caplog.text
    assert train("captured_afterwards", build_config()) == expected


def test_out_of_memory_names_the_settings(train, monkeypatch):
    monkeypatch.setattr(AttentionFlow, "forward", lambda *_: torch.empty(2**42, device="cuda"))
    with pytest.raises(UserError, match=r"`batch_size`.*--jobs"):
        train("large", build_config())


@pytest.mark.parametrize("fast_path", [False, True])
def test_float32_does_not_use_tf32(fast_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    config = build_config("char_deep", pointnet=True, self_attention=True).model
    assert_equals_reference(config, *make_random_corpus([23, 9, 16]), CudaContext(False, fast_path), tolerance=3e-5)


@pytest.mark.parametrize(("rnn", "hidden_size", "capability"), [("lstm", 100, 89), ("gru", 37, 89), ("gru", 200, 80)])
def test_launch_configs_of_smaller_gpus(rnn, hidden_size, capability, monkeypatch):
    config = recurrence.plan_launch(hidden_size, {"lstm": 4, "gru": 3}[rnn], SHARED_MEMORY_BYTES[capability])
    monkeypatch.setattr(recurrence, "get_launch_config", lambda *_: config)
    _, operation, arguments = next(generate_cases(rnn, hidden_size, "cuda", torch.bfloat16))
    with CudaContext(True, True).configure_kernels():
        assert compute_relative_error(operation, arguments, torch.bfloat16) < 0.02
