import json
import random
import zipfile

import numpy as np
import pytest
import safetensors.torch

from qa.config.data import Synthetic
from qa.data.synthetic import generate_corpus
from qa.errors import UserError
from qa.report.write import write_report
from qa.runs.record import PREDICTIONS, RECORD, WEIGHTS, RunRecord, load_predictions
from qa.training import loop
from qa.training.loop import train_run
from tests.conftest import TINY, VARIANTS, build_plan, run_pipeline
from tests.corpus import build_cpu_trainer


def build_config(**settings):
    own = {"parent": "char_multi", "word_dropout": 0.1, "layer_dropout": 0.1, "epochs": 3, "precision": "auto"}
    return build_plan(TINY | {"variants.it": own | settings}).runs["it"]


@pytest.fixture
def run(prepared, tmp_path):
    def run(name, config=None, seed=0, watch=lambda *_: None):
        train_run(config or build_config(), prepared["squad2"], seed, tmp_path / name, tmp_path / "checkpoint", watch)
        return [(tmp_path / name / file).read_bytes() for file in (WEIGHTS, PREDICTIONS)]

    return run


def interrupt(run, monkeypatch):
    def watch(step, *_):
        if step >= 20:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run("interrupted", watch=watch)


def test_the_same_seed_gives_the_same_bits(run):
    assert run("a") == run("b") != run("c", seed=1)


def test_a_resumed_run_ends_with_the_same_bits(run, monkeypatch):
    interrupt(run, monkeypatch)
    steps = []
    assert run("resumed", watch=lambda step, *_: steps.append(step)) == run("whole")
    assert steps[0] > 20


def test_a_foreign_or_damaged_checkpoint_is_never_resumed(run, monkeypatch, tmp_path, caplog):
    interrupt(run, monkeypatch)
    assert run("a", seed=1) == run("b", seed=1)
    assert "other settings" in caplog.text
    interrupt(run, monkeypatch)
    (tmp_path / "checkpoint").write_bytes((tmp_path / "checkpoint").read_bytes()[:-9])
    assert run("c") == run("d")
    assert "damaged" in caplog.text


def test_the_record_holds_the_predictions_of_the_saved_weights_which_dev_chose(run, prepared, tmp_path):
    config, data = build_config(select_by="em", learning_rate=0.1, schedule="constant"), prepared["squad2"]
    run("a", config)
    record = RunRecord.load(tmp_path / "a")
    best = max(reversed(record.curve), key=lambda point: point.dev_em)
    assert (record.config, record.chosen_step) == (config, best.step)
    trainer = build_cpu_trainer(config, data.corpus, data.train, seed=5)
    trainer.model.load_state_dict(safetensors.torch.load_file(tmp_path / "a" / WEIGHTS))
    assert trainer.predictor.predict(data.get_split("dev").examples)[1] == pytest.approx(best.dev_loss, abs=1e-4)
    np.testing.assert_equal(
        vars(trainer.predictor.to_float32().predict(data.get_split("test").examples)[0]),
        vars(load_predictions(tmp_path / "a")["test"]),
    )


def test_an_earlier_checkpoint_is_kept_when_dev_gets_worse(run, tmp_path, monkeypatch):
    measure, scores = loop._evaluate_dev, iter([10, 30, 20])
    monkeypatch.setattr(loop, "_evaluate_dev", lambda *a: measure(*a) | {"best_f1": next(scores, 0)})
    three = run("three", build_config(evaluations_per_epoch=1, schedule="constant", warmup=0))
    scores = iter([10, 30])
    assert run("two", build_config(evaluations_per_epoch=1, schedule="constant", warmup=0, epochs=2)) == three


def test_a_newer_record_is_refused(run, tmp_path):
    run("a", build_config(max_steps=1))
    (tmp_path / "a" / RECORD).write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="format 99"):
        RunRecord.load(tmp_path / "a")


def test_divergence_stops_the_run(run, tmp_path):
    with pytest.raises(UserError, match=r"not finite.*learning_rate"):
        run("a", build_config(learning_rate=1e37))
    assert not (tmp_path / "a").exists()


def test_the_paper_profile_takes_steps_of_every_variant_on_zips_like_glove(tmp_path):
    files = {}
    for study in ("squad1", "squad2"):
        paths = {role: tmp_path / f"{study}_{role}" for role in ("train", "dev", "test", "vectors")}
        generate_corpus(Synthetic(seed=0, train=60, dev=5, test=1), study == "squad2", paths)
        files |= {f"{study}_{role}": str(paths[role]) for role in ("train", "dev")}
    words = [line.split()[0] for line in paths["vectors"].read_text().splitlines()] + [". . .", "at name@example.com"]
    numbers = random.Random(0)
    for name, sizes in {"840B": [300], "6B": [50, 100, 200, 300]}.items():
        files[f"glove_{name.lower()}"] = str(tmp_path / f"glove.{name}.zip")
        with zipfile.ZipFile(tmp_path / f"glove.{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for size in sizes:
                rows = (" ".join([word, *(f"{numbers.gauss(0, 0.4):.5f}" for _ in range(size))]) for word in words)
                archive.writestr(f"glove.{name}.{size}d.txt", "\n".join(rows) + "\n")

    changes = {
        "profile": "paper",
        "seeds": [0],
        "files": files,
        "profiles.paper.settings": {"max_steps": 3, "batch_size": 8},
    }
    results = run_pipeline(tmp_path, changes | {"studies.squad2.data.dev.articles": ["dev-0", "dev-1", "dev-2"]})
    by_study = sorted(VARIANTS, key=lambda name: results.grid.variants[name].study == "squad1")
    assert results.tables["variants"]["variant"].tolist() == by_study
    assert results.tables["curves"].groupby("variant")["step"].max().eq(3).all()
    assert [np.load(tmp_path / f"data/paper/prepared/{s}/vectors.npy").shape[1] for s in results.studies] == [300, 100]

    write_report(results, tmp_path / "report")
    readme, passage = (tmp_path / "report/README.md").read_text(), results.samples["squad2"].passages[0]
    assert "not the official SQuAD files" in readme and "none: too few seeds" in readme
    assert passage not in readme
    assert 'id="data"' not in (tmp_path / "report/index.html").read_text()
    assert 'id="data"' in (tmp_path / "report/explorer.html").read_text()
