"""`qa train` on a GPU image, which has Python 3.12 and neither spaCy nor DVC."""

import ast
import shutil
import subprocess
import sys

from qa.config.data import Synthetic
from qa.data.synthetic import generate_corpus
from tests.conftest import ROOT, keep_only_variants
from tests.pipeline.project import Project

MISSING_PACKAGES = ("spacy", "dvc", "pandas", "ruamel", "requests", "typer", "matplotlib", "ray", "optuna", "dvclive")


def test_source_is_valid_on_python_3_12():
    """Ruff checks that no annotation names a later definition. `make lint` checks the standard library's calls."""
    for path in (ROOT / "qa").rglob("*.py"):
        ast.parse(path.read_bytes(), path, feature_version=(3, 12))
    subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--target-version=py312", "--select=F821", ROOT / "qa"], check=True
    )


def test_records_trained_on_a_bare_host_are_current_in_the_project(tmp_path):
    changes = keep_only_variants("baseline") | {"profile": "cpu", "seeds": [0], "profiles.cpu.settings.max_steps": 2}
    changes |= {"profiles.cpu.settings.hidden_size": 8, "studies.squad2.data.dev.articles": 0.5}
    changes["files"] = {"squad2_train": "own/train", "squad2_dev": "own/dev", "en_core_web_lg": "own/vectors"}
    project = Project.create(tmp_path / "project", changes)
    paths = {role: project.directory / "own" / role for role in ("train", "dev", "test", "vectors")}
    generate_corpus(Synthetic(seed=0, train=20, dev=8, test=1), True, paths)
    project.run("dvc repro fingerprint")

    host = Project(tmp_path / "host")
    for name in ("qa", "data/cpu"):
        shutil.copytree(project.directory / name, host.directory / name)
    for package in MISSING_PACKAGES:  # the working directory is first on the path
        (host.directory / f"{package}.py").write_text(f"raise ModuleNotFoundError('{package}')")
    assert "Training 1 of 1 runs" in host.run("python -m qa train cpu")
    for name in ("data/cpu/work", "reports"):
        shutil.copytree(host.directory / name, project.directory / name, dirs_exist_ok=True)
    project.run("dvc repro train")
    assert project.get_results("cpu") == host.get_results("cpu")
    record = "data/cpu/runs/baseline-0/record.json"
    assert (project.directory / record).read_bytes() == (host.directory / record).read_bytes()

    host.append_text("qa/model/rnn.py", "EDITED = True\n")
    assert "would be stale" in host.run("python -m qa train cpu", succeeds=False)
