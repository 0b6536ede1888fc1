"""Layers, optimizers and metrics that users add."""

import subprocess
import sys

import pandas as pd
import pytest
import torch
from torch import nn

from qa.config.plugins import LAYERS, PluginPackage
from qa.config.run import ModelConfig
from qa.model import slots
from qa.model.slots import Layer, WordTable
from qa.runs.record import WEIGHTS, RunRecord
from qa.training import loop
from tests.conftest import TINY, build_plan, copy_code, keep_only_variants, write_params
from tests.corpus import build_cpu_trainer, make_random_corpus, write_random_dataset
from tests.documentation import DOCUMENTED_FILES, read_documented_file

CONFIG = build_plan(TINY).runs["baseline"]
RUN_STAGES = """
from stages import configure, download, evaluate, preprocess, report, train
configure.main()
download.main("demo", "squad2")
preprocess.main("demo", "squad2")
for seed in range(3):
    train.main("demo", "baseline", seed)
    train.main("demo", "gated", seed)
evaluate.main("demo")
report.main("demo")
"""


class WideningLayer(Layer):
    """Plain PyTorch, with a frozen parameter, an unused one and buffers."""

    def __init__(self, config, sizes):
        super().__init__(config, sizes)
        input_size = {"words": sizes.vectors, "output": 2}.get(self.slot, sizes.input)
        self.frozen = nn.Linear(input_size, 4).requires_grad_(False)
        self.norm, self.trained, self.unused = nn.BatchNorm1d(4), nn.Linear(4, 2), nn.Linear(1, 1)
        self.output_size += 2

    def compute_features(self, values):
        hidden = self.frozen(values)
        return self.trained(self.norm(hidden.flatten(0, -2)).view_as(hidden))

    def forward(self, *arguments):
        *values, _ = arguments
        if self.slot == "words":
            return [*values[0], WordTable(self.compute_features(values[0][0].values))]
        if self.slot == "output":
            return (values[0] + self.compute_features(values[0].exp().mT).mT).log_softmax(2)
        widened = [torch.cat([value, self.compute_features(value)], 2) for value in values]
        return widened if len(widened) > 1 else widened[0]


@pytest.fixture
def enable_layer(monkeypatch):
    def enable_layer(slot):
        monkeypatch.setattr(ModelConfig, "get_enabled_layers", lambda _: ["pointnet"])
        monkeypatch.setattr(
            PluginPackage, "import_class", select_class(type("Widening", (WideningLayer,), {"slot": slot}))
        )

    def select_class(layer_class, original=PluginPackage.import_class):
        return lambda package, *arguments: layer_class if package is LAYERS else original(package, *arguments)

    return enable_layer


@pytest.mark.parametrize("slot", slots.SlotName.__args__)
def test_plain_pytorch_trains_in_every_slot_and_frozen_parameters_stay(slot, enable_layer):
    enable_layer(slot)
    config = CONFIG.model_copy(
        update={"recipe": CONFIG.recipe.model_copy(update={"optimizer": "muon", "weight_decay": 0.1})}
    )
    corpus, examples = make_random_corpus([9, 4, 6, 12])
    trainer = build_cpu_trainer(config, corpus, examples)
    (layer,) = (module for module in trainer.model.modules() if isinstance(module, WideningLayer))
    frozen, trained = layer.frozen.weight.clone(), layer.norm.bias.clone()
    trainer.step(examples)
    assert torch.equal(layer.frozen.weight, frozen) and layer.norm.num_batches_tracked == 1 + (
        slot in ("embedding", "encoder")
    )
    assert not torch.equal(layer.norm.bias, trained)
    assert len(trainer.predictor.predict(examples)[0].spans) == len(examples)


def test_buffers_are_restored_from_a_checkpoint(enable_layer, tmp_path, monkeypatch):
    def train(name, on_progress=lambda *_: None):
        return loop.train_run(config, data, 0, tmp_path / name, tmp_path / "checkpoint", on_progress).sha256

    def interrupt(*_):
        raise KeyboardInterrupt

    enable_layer("before_modeling")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    data, config = write_random_dataset(tmp_path / "data", range(3, 60)), CONFIG
    with pytest.raises(KeyboardInterrupt):
        train("interrupted", interrupt)
    assert (tmp_path / "checkpoint").exists() and train("resumed") == train("whole")


def run_python(directory, code):
    return subprocess.run([sys.executable, "-c", code], cwd=directory, capture_output=True, text=True)


def test_documented_layer_optimizer_and_metric_reach_the_report(tmp_path):
    copy_code(tmp_path)
    for name in DOCUMENTED_FILES:
        (tmp_path / name).write_text(read_documented_file(name), "utf-8")
    variant = {"parent": "baseline", "gate": True, "optimizer": "sgd", "momentum": 0.5, "select_by": "answer_length"}
    claims = [
        {"variant": "gated", "expect": "lower", "measure": name} for name in ("answer_length", "span_f1", "auroc")
    ]
    write_params(tmp_path, TINY | keep_only_variants("baseline") | {"variants.gated": variant, "claims": claims})
    process = run_python(tmp_path, RUN_STAGES)
    assert process.returncode == 0, process.stderr

    means = pd.read_csv(tmp_path / "reports/demo/tables/variants.csv", index_col="variant")
    for row in pd.read_csv(tmp_path / "reports/demo/tables/claims.csv").itertuples():
        assert row.difference == pytest.approx(means[row.measure]["gated"] - means[row.measure]["baseline"], abs=2e-4)
    assert "| EM | answer length |" in (tmp_path / "reports/demo/README.md").read_text()
    record = pd.read_json(tmp_path / "data/demo/runs/gated-0/record.json", typ="series")
    assert record["chosen_step"] == min(reversed(record["curve"]), key=lambda point: point["dev_answer_length"])["step"]
    assert record["config"]["recipe"]["momentum"] == 0.5
    assert b"before_modeling.gate.linear.weight" in (tmp_path / "data/demo/runs/gated-0" / WEIGHTS).read_bytes()
    assert RunRecord.load(tmp_path / "data/demo/runs/baseline-0").config == CONFIG  # here, without those files


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (("gate: bool = False", "gate: bool"), "`gate` needs a default"),
        (("gate: bool", "epochs: bool"), "`epochs` is already defined"),
        (("gate: bool = False", "pass"), "defines no setting"),
    ],
)
def test_invalid_layer_config_is_named(fault, message, tmp_path):
    copy_code(tmp_path)
    (tmp_path / DOCUMENTED_FILES[0]).write_text(read_documented_file(DOCUMENTED_FILES[0]).replace(*fault), "utf-8")
    stderr = run_python(tmp_path, "import qa.config.run").stderr
    assert message in stderr and "gate.py" in stderr
