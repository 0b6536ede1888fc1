"""The real DAG under the real DVC, on a tiny grid."""

import json
import re
import shutil

import pytest

from tests.conftest import ROOT, TINY, keep_only_variants, write_params
from tests.documentation import read_documented_file
from tests.pipeline.project import Project

GRID = TINY | keep_only_variants("baseline", "word_dropout", "basic") | {"seeds": [0]}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("dvc"), GRID)
    assert project.get_trained_runs("dvc repro") == {"baseline-0", "word_dropout-0", "basic-0"}
    project.run("git add -A && git commit -qm results && dvc status -q")
    return project


@pytest.fixture
def project(built, tmp_path):
    return Project(shutil.copytree(built.directory, tmp_path / "copy"))


def test_an_experiment_retrains_only_word_dropout_and_dvc_shows_it(project):
    assert not re.search(r"record\.json|explorer\.html$", project.run("git ls-files"), re.MULTILINE)
    assert project.get_trained_runs("dvc exp run -n heavy -S dropout=0.6 -S evaluation.threshold=99") == {
        "word_dropout-0"
    }
    assert len(re.findall(r"metrics/\w+.yaml +synthetic data", project.run("dvc metrics show"))) == 3
    assert json.loads(project.run("dvc metrics diff --json"))["reports/demo/metrics/word_dropout.yaml"]["f1"]["diff"]
    view = re.search(r"^dvc exp show .*", (ROOT / "docs/parameters.md").read_text(), re.MULTILINE)[0]
    table = project.run(f"{view} --md")
    assert re.search(r"heavy.*0\.6", table) and "dev_f1" in table and max(map(len, table.splitlines())) <= 100
    rows = json.loads(project.run("qa compare HEAD heavy --json"))
    assert {row["variant"] for row in rows if row["verdict"] == "identical"} >= {"basic"}
    assert [row["verdict"] for row in rows if row["variant"] == "word_dropout"] == ["none: too few seeds"] * 2
    project.run("dvc plots show")
    assert '"variant": "word_dropout"' in (project.directory / "dvc_plots/index.html").read_text()


def test_experiment_on_an_overridden_key_is_refused(project):
    output = project.run("dvc exp run -S studies.squad2.settings.learning_rate=0.1", succeeds=False)
    assert "has no effect" in output and "Set `profiles.demo.settings.learning_rate`" in output


def test_new_variants_cells_and_seeds_train_only_themselves(project):
    options = "-S '+variants.gru={parent: baseline, rnn: gru}' -S '~variants.word_dropout'"
    options += " -S 'cross.base=[basic]' -S '+cross.learning_rate=[0.00001,0.012]'"
    output = project.run(f"dvc exp run {options}")
    assert set(re.findall(r"^(\S+-0): dev F1", output, re.MULTILINE)) == {"gru-0", "basic+learning_rate=1e-05-0"}
    runs = (project.directory / "reports/demo/runs.csv").read_text()
    assert "basic+learning_rate=1e-05" in runs and "word_dropout" not in runs
    project.edit("params.yaml", "- 0.012\n", "- 0.012\n  - 0.02\n")
    assert "Training 1 of 5 runs" in project.run("qa sweep && dvc status -q")
    write_params(project.directory, GRID | keep_only_variants("basic") | {"seeds": [0, 7]})
    assert project.get_trained_runs() == {"basic-7"}


def test_analysis_changes_retrain_nothing_and_model_changes_do(project):
    write_params(project.directory, GRID | {"evaluation.threshold": 1.5})
    for name in ("qa/analysis/thresholds.py", "qa/report/figures.py", "qa/model/attention.py", "stages/train.py"):
        project.append_comment(name)
    assert project.get_executed_stages() == {
        f"{stage}@demo" for stage in ("configure", "tune", "fingerprint", "predict", "evaluate")
    }
    for name in ("qa/model/attention.py", "qa/scoring/squad.py"):
        project.append_text(name, "EDITED = True\n")
        assert project.get_trained_runs("dvc repro train@demo-basic-0") == {"basic-0"}


def test_documented_layer_trains_only_its_own_runs(project):
    (project.directory / "qa/model/layers/gate.py").write_text(read_documented_file("qa/model/layers/gate.py"))
    write_params(project.directory, GRID | {"variants.gated": {"parent": "baseline", "gate": True}})
    assert project.get_trained_runs() == {"gated-0"}
    project.edit("qa/model/layers/gate.py", "torch.sigmoid", "torch.tanh")
    assert project.get_trained_runs() == {"gated-0"}


def test_another_profile_on_local_files_and_back(project):
    own = shutil.copytree(project.directory / "data/demo/raw/squad1", project.directory / "own")
    files = {"squad1_train": "own/train.json", "squad1_dev": "own/test.json", "en_core_web_lg": "own/vectors.txt"}
    changes = GRID | keep_only_variants("basic") | {"files": files, "profiles.cpu.settings.max_steps": 2}
    write_params(project.directory, changes)
    assert not project.get_trained_runs()
    write_params(project.directory, changes | {"profile": "cpu"})
    assert "train@cpu-basic-0" in project.get_executed_stages()
    (own / "train.json").write_text((own / "train.json").read_text().replace("Which", "What"))
    assert project.get_trained_runs() == {"basic-0"}
    write_params(project.directory, changes)
    assert project.get_executed_stages() <= {"download@demo-squad1", "download@demo-squad2", "evaluate@demo"}
    write_params(project.directory, changes | {"profile": "cpu"})
    assert not project.get_executed_stages()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"variants.basic.rn": "gru"}, "Did you mean `rnn`"),
        ({"files": {"glove_6b": "absent.zip"}}, "files.glove_6b: there is no file"),
    ],
)
def test_a_invalid_input_stops_the_pipeline_before_training(project, changes, message):
    write_params(project.directory, GRID | {"seeds": [1]} | changes)
    output = project.run("dvc repro", succeeds=False)
    assert message in output and "stages.train" not in output and "Traceback" not in output
