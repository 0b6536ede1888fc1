"""Device selection and step replay, with torch's CUDA queries mocked."""

import warnings
from unittest import mock

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from qa import kernels
from qa.backends import device, gpu_errors
from qa.backends.context import DeviceContext
from qa.backends.cuda import context as cuda_context
from qa.backends.cuda.graphs import GraphedStep, snapshot_host_state
from qa.data.batches import BatchSizing
from qa.errors import UserError
from qa.sweep.capacity import measure_free_gpu_memory
from qa.training.trainer import Trainer
from tests.conftest import build_plan
from tests.corpus import make_random_corpus


@pytest.fixture
def mock_gpu(monkeypatch):
    def mock_gpu(**answers):
        defaults = {"is_available": True, "device_count": 1, "get_device_name": "Tesla V100", "is_bf16_supported": True}
        defaults |= {"get_device_capability": (9, 0), "get_arch_list": ["sm_75", "sm_90a"], "graph_pool_handle": (0, 1)}
        for name, answer in (defaults | answers).items():
            monkeypatch.setattr(torch.cuda, name, answer if callable(answer) else mock.Mock(return_value=answer))

    monkeypatch.setattr(gpu_errors, "is_gpu_visible", lambda: True)
    device.find_gpu_problem.cache_clear()
    yield mock_gpu
    device.find_gpu_problem.cache_clear()


def warn_of_old_driver():
    warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old. Please update.", stacklevel=1)
    return False


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ({"is_available": warn_of_old_driver}, "driver on your system is too old"),
        ({"get_device_capability": (7, 0)}, "Tesla V100 is sm_70, and torch"),
    ],
)
def test_unusable_gpu_is_a_notice_under_auto_and_an_error_under_cuda(answers, cause, mock_gpu, caplog):
    mock_gpu(**answers)
    assert device.select_device("auto", "auto").device.type == "cpu" and cause in caplog.text
    with pytest.raises(UserError, match=f"`device: cuda`.*{cause}"):
        device.select_device("cuda", "auto")
    free_bytes, problem = measure_free_gpu_memory()
    assert free_bytes == {} and cause in problem


@pytest.mark.parametrize(("problem", "execution"), [(None, "triton-graphs"), ("it differs", "cudnn-eager")])
def test_failed_first_use_check_selects_and_records_the_eager_path(problem, execution, mock_gpu, monkeypatch, caplog):
    mock_gpu()
    monkeypatch.setattr(cuda_context, "find_fast_path_problem", lambda *_: problem)
    context = cuda_context.create_cuda_context(True, ("lstm", 100))
    assert context.describe_hardware().execution == execution
    assert ("without the fast path: it differs" in caplog.text) == bool(problem)


def test_tf32_is_off_inside_the_context_and_restored_after_it(mock_gpu):
    mock_gpu()
    with cuda_context.CudaContext(False, fast_path=False).configure_kernels():
        assert not torch.backends.cudnn.allow_tf32 and torch.are_deterministic_algorithms_enabled()
    assert torch.backends.cudnn.allow_tf32 and not torch.are_deterministic_algorithms_enabled()


class TracingContext(DeviceContext):
    """Records a step with `make_fx` where a GPU would capture a CUDA graph. Neither runs Python in a replay."""

    training_sizing = BatchSizing(passage_multiple=8, question_multiple=16)

    def __init__(self, trace):
        super().__init__(torch.device("cpu"), bfloat16=False)
        self.trace, self.recorded_count, self.trainer = trace, 0, None

    def compile_step(self, step, run_trial, model):
        before = snapshot_host_state(model)
        run_eagerly = super().compile_step(step, run_trial, model)
        assert snapshot_host_state(model) == before
        return GraphedStep(step, self.device, self.record_graph) if self.trace else run_eagerly

    def record_graph(self, function):
        saved = {key: tensor.clone() for key, tensor in self.trainer.get_state().items()}
        graph = make_fx(function)()  # executes the step, and raises if it reads a tensor's value on the host
        for key, tensor in self.trainer.get_state().items():
            tensor.copy_(saved[key])
        self.recorded_count += 1
        return torch.no_grad()(graph)


@pytest.mark.parametrize(
    "settings",
    [
        {"parent": "basic", "optimizer": "adam"},
        {"parent": "basic", "optimizer": "adadelta", "learning_rate": 1, "char_cnn": "single"},
        {"parent": "basic", "optimizer": "rmsprop", "learning_rate": 0.002},
        {"parent": "basic", "optimizer": "muon", "word_features": True, "tuned_words": 5, "attention": "qanet"},
    ],
    ids=lambda settings: settings["optimizer"],
)
def test_replay_on_later_batches_and_steps_equals_eager_training(settings):
    common = {"hidden_size": 4, "rnn": "lstm", "batch_size": 2, "epochs": 2, "ema": 0.9, "weight_decay": 0.1}
    config = build_plan({"variants.it": common | settings}).runs["it"]
    corpus, examples = make_random_corpus([3, 5, 4, 7, 6, 2], null_token=False)
    results = []
    for trace in (False, True):
        context = TracingContext(trace)
        with kernels.use_reference_backend(), torch.backends.mkldnn.flags(enabled=False):
            context.trainer = trainer = Trainer(config, corpus, examples, 0, context)
            losses = [trainer.step(trainer.get_next_examples()) for _ in range(trainer.total_steps)]
        results.append((torch.stack(losses), trainer.get_state()))
    assert context.recorded_count == 1 and len(np.unique(results[0][0])) == 6
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)
