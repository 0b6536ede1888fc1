"""Files that a released version wrote, from a tiny run on synthetic data. Never regenerate them: add a directory."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import qa
from qa.drift.snapshot import Snapshot
from qa.runs.record import WEIGHTS, RunRecord, load_predictions
from qa.training import loop
from qa.training.weights import load_weights
from tests.corpus import write_random_dataset

DIRECTORIES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_stored_export_gives_its_stored_answers(directory):
    model = qa.load(directory / "export")
    for case in json.loads((directory / "answers.json").read_bytes()):
        assert vars(model.answer(case["question"], case["context"])) == pytest.approx(case["answer"], abs=1e-4)


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_load_stored_record(directory):
    record = RunRecord.load(directory / "run")
    assert record.config.model.char_cnn.filters == [4] and len(record.curve) == 2
    for split, predictions in load_predictions(directory / "run").items():
        assert predictions.spans.shape == (record.data.splits[split].questions, 5, 2)


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_drift_baseline_loads_without_loss(directory):
    stored = json.loads((directory / "baseline.json").read_bytes())
    assert Snapshot.read_file(directory / "baseline.json").model_dump(mode="json", by_alias=True) == stored


@pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)
def test_checkpoint_resumes_to_the_stored_weights(directory, tmp_path, monkeypatch):
    """The run has every optional layer. Its checkpoint is from step 10, and the other files are from its end."""
    stored = directory / "checkpoint"
    expected, data = RunRecord.load(stored), write_random_dataset(tmp_path / "data", range(3, 60))
    monkeypatch.setattr(loop, "compute_variant_fingerprint", lambda *_: expected.fingerprint)
    checkpoint, steps = shutil.copy(stored / "checkpoint.safetensors", tmp_path), []
    actual = loop.train_run(expected.config, data, 0, tmp_path, Path(checkpoint), lambda step, *_: steps.append(step))
    assert steps[0] > 10 and actual.curve[0] == expected.curve[0]
    assert actual.curve[-1].dev_loss == pytest.approx(expected.curve[-1].dev_loss, abs=1e-3)
    models = [load_weights(run / WEIGHTS, expected.config.model, 12)[0].state_dict() for run in (tmp_path, stored)]
    torch.testing.assert_close(*models, atol=5e-3, rtol=0)
