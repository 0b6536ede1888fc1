import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from qa.cli import main
from qa.drift import snapshot
from qa.drift.gate import compute_baseline_tolerances
from qa.drift.tolerances import compute_score_tolerances
from tests.conftest import PROJECT, ROOT, VARIANTS, copy_code, run_pipeline, write_params
from tests.forking import run_forked

BASELINE = Path("reports/demo/baseline.json")
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
AVX2 |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}

FAULTS = {
    "a lost mask": ("model/attention.py", "hide_padding(similarity, question_mask[:, None])", "similarity"),
    "a lost self-attention mask": ("model/layers/self_attention.py", "hide_padding(scores, mask[:, None])", "scores"),
    "an off-by-one span": ("inference/decoding.py", "first + ranks % width]", "first + ranks % width - 1]"),
    "an off-by-one label": (
        "data/batches.py",
        'examples["start"], examples["end"]',
        'examples["start"], examples["start"]',
    ),
    "word dropout in evaluation": ("model/layers/word_dropout.py", "if not self.training:", "if False:"),
    "dropout in evaluation": ("model/rnn.py", "self.dropout * self.training", "self.dropout"),
    "EMA unused": ("training/checkpoint.py", "_optimizer.ema_weights", "_optimizer.weights"),
    "a changed normalisation": ("scoring/normalization.py", '"a an the"', '"a the"'),
    "Adam without bias correction": (
        "training/optimizers/adam.py",
        "-learning_rate / (1 - BETA1**step)",
        "-learning_rate",
    ),
    "word dropout unscaled": ("model/layers/word_dropout.py", "vectors / (1 - self.rate)", "vectors"),
    "an inverted threshold": ("scoring/scored.py", "margins[:, None] > threshold", "margins[:, None] < threshold"),
}


REFERENCE_FAULTS = {
    "better and worse swapped": (
        "analysis/verdicts.py",
        '"better" if low > 0 else "worse"',
        '"worse" if low > 0 else "better"',
    ),
    "no multiplicity correction": ("analysis/verdicts.py", "interval(family.alpha)", "interval()"),
    "EM in the F1 column": (
        "report/tables.py",
        '"test F1": make_score_column("f1"',
        '"test F1": make_score_column("em"',
    ),
    "the optimizer stops": (
        "training/trainer.py",
        "pack_scalars(learning_rate,",
        "pack_scalars(learning_rate * (self.step_count < 20),",
    ),
    "one order for all epochs": ("data/batches.py", "default_rng([seed, epoch])", "default_rng([seed, 0])"),
    "the seed is ignored": ("training/loop.py", "data.train, seed, context", "data.train, 0, context"),
    "the checkpoint is chosen on test": (
        "training/loop.py",
        '{name: data.get_split(name) for name in ("train", "dev")}',
        '{"train": data.get_split("train"), "dev": data.get_split("test")}',
    ),
    "held-out articles stay in train": ("data/splits.py", " if get_group(question) not in taken]", "]"),
}
# Each half of the gate takes seconds, so a fault's test runs the half that must catch it.
WITHOUT_REFERENCE = "snapshot.read_reference_study = lambda **_: baseline.reference_study"
WITHOUT_PROBES = (
    "snapshot.compute_regression_trace = lambda config, _: "
    "next(variant.trace for variant in baseline.variants.values() if variant.config == config)"
)


def run_drift(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["drift", *arguments])
    return stop.value.code, capsys.readouterr().out


def run_drift_subprocess(environment=None):
    """In a process of its own, with the `qa` in the working directory."""
    command = [sys.executable, "-c", "from qa.cli import main; main(['drift'])"]
    done = subprocess.run(command, env=os.environ | (environment or {}), capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def run_drift_with_fault(directory, fault, patch):
    copy_code(directory)
    name, right, wrong = fault
    source = (directory / "qa" / name).read_text()
    assert right in source
    (directory / "qa" / name).write_text(source.replace(right, wrong))
    setup = "from pathlib import Path; from qa.drift import snapshot; "
    setup += f"baseline = snapshot.Snapshot.read_file(Path('{BASELINE}'))"
    return run_forked(directory, f"{setup}; {patch}; from qa.cli import main; main(['drift'])")


@pytest.fixture(scope="module")
def accepted(trained_project, tmp_path_factory):
    directory = shutil.copytree(trained_project, tmp_path_factory.mktemp("drift") / "project")
    with chdir(directory), pytest.raises(SystemExit, match="0"):
        main(["drift", "--accept"])
    return directory / BASELINE


@pytest.fixture
def gated(project, accepted, monkeypatch):
    """In this process the code is unchanged, so the reference study is not run again."""
    BASELINE.parent.mkdir(parents=True)
    shutil.copy(accepted, BASELINE)
    readings = snapshot.Snapshot.read_file(BASELINE).reference_study
    monkeypatch.setattr(snapshot, "read_reference_study", lambda **_: readings)
    return project


def test_drift_passes_with_one_thread_and_avx2_only(gated):
    copy_code(gated)
    has_avx2 = Path("/proc/cpuinfo").exists() and "avx2" in Path("/proc/cpuinfo").read_text()
    code, text = run_drift_subprocess({"OMP_NUM_THREADS": "1"} | (AVX2 if has_avx2 else {}))
    assert (code, text[:12]) == (0, "### No drift") and "the reference study agree" in text, text


@pytest.mark.parametrize("fault", FAULTS)
def test_probe_detects_fault(gated, fault):
    code, text = run_drift_with_fault(gated, FAULTS[fault], WITHOUT_REFERENCE)
    assert code == 1 and " probe | " in text and "are the baseline's" in text, (code, text)


@pytest.mark.parametrize("fault", REFERENCE_FAULTS)
def test_reference_study_detects_fault(gated, fault):
    code, text = run_drift_with_fault(gated, REFERENCE_FAULTS[fault], WITHOUT_PROBES)
    assert code == 1 and "| reference study | " in text, (code, text)


def test_changed_parameter_is_named_before_and_after_retraining(gated, capsys):
    write_params(gated, PROJECT | {"dropout": 0.3})
    code, text = run_drift(capsys)
    assert code == 1 and "word_dropout changed: 0.1 → 0.3, in word_dropout." in text
    assert text.count("| stale |") == 3
    assert "Run `dvc repro` first" in run_drift(capsys, "--accept")[0]

    run_pipeline(gated, PROJECT | {"dropout": 0.3})
    code, text = run_drift(capsys)
    assert code == 1 and "| word_dropout probe" in text and "stale" not in text and "| baseline probe" not in text
    assert [run_drift(capsys, "--accept")[0], run_drift(capsys)[0]] == [0, 0]


def test_changed_data_is_named(gated, capsys):
    write_params(gated, PROJECT | {"studies.squad1.data.lowercase": False})
    code, text = run_drift(capsys)
    assert code == 1 and "The data of squad1 changed: settings.lowercase True → False" in text


def test_missing_and_extra_runs_and_moved_scores(gated, capsys):
    baseline = json.loads(BASELINE.read_text())
    baseline["variants"]["gone"] = baseline["variants"].pop("char_multi")
    baseline["variants"]["bidaf"]["test_f1"] = {"0": 199.0, "1": 200.0, "2": 201.0}
    BASELINE.write_text(json.dumps(baseline))
    shutil.rmtree("data/demo/runs/baseline-1")
    code, text = run_drift(capsys)
    rows = [
        "| baseline-1 | run |  | missing",
        "| gone-0 | run | present | missing",
        "| char_multi-2 | run | absent | extra",
    ]
    assert code == 1 and all(row in text for row in [*rows, "| bidaf | test F1 | 200.00 |"]), text


def test_baseline_without_a_reference_study_says_what_was_not_checked(gated, capsys):
    baseline = json.loads(BASELINE.read_text())
    del baseline["reference_study"]
    BASELINE.write_text(json.dumps(baseline))
    code, text = run_drift(capsys)
    assert code == 0 and "were not checked" in text


def test_every_variant_of_the_demo_has_a_tight_tolerance():
    tolerances = compute_baseline_tolerances(snapshot.Snapshot.read_file(ROOT / BASELINE))
    assert (
        tolerances.keys() == set(VARIANTS)
        and max(tolerances.values()) < 15
        and np.median(list(tolerances.values())) < 8
    )


@pytest.mark.parametrize(
    ("spreads", "max_rate"),
    [([3] * 9, 0.01), ([10] + [2] * 8, 0.1), (np.geomspace(0.5, 12, 9), 0.1)],
    ids=["even", "one noisy", "uneven"],
)
@pytest.mark.parametrize("seeds", [3, 5])
def test_other_seeds_seldom_exceed_the_tolerance(seeds, spreads, max_rate):
    """A baseline's few seeds can hide that a variant is far noisier than the others."""
    random, alarms = np.random.default_rng(0), []
    for _ in range(2000):
        studies = random.normal(0, np.reshape(spreads, (-1, 1)), (2, 2, 9, seeds))
        allowed = [list(compute_score_tolerances(dict(enumerate(a)), 18).values()) for a, _ in studies]
        alarms.append((np.abs(np.diff(studies.mean(3), axis=1))[:, 0] > allowed).any())
    assert np.mean(alarms) < max_rate


def test_idle_threads_do_not_spin(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    monkeypatch.chdir(tmp_path)
    _, output = run_drift_subprocess({"OMP_DISPLAY_ENV": "verbose", "PYTHONPATH": str(ROOT)})
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", output)) == {"0"}
