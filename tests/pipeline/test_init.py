import subprocess
import sys
import zipfile

import pytest

from qa.cli.scaffold import create_project
from qa.errors import UserError
from tests.conftest import ROOT
from tests.pipeline.project import Project


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and not {".git", "__pycache__"} & set(path.parts))
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def test_a_wheel_makes_the_same_project_as_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    Project(tmp_path / "site").run("python -m qa init '../my study'")
    create_project(tmp_path / "twin")
    made = read_files(tmp_path / "my study")
    assert made == read_files(tmp_path / "twin")
    assert all(content == (ROOT / name).read_bytes() for name, content in made.items())
    assert not Project(tmp_path / "my study").run("git status --porcelain && dvc dag configure >/dev/null")


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(UserError, match=r"already has params.yaml"):
        create_project(tmp_path)
    assert read_files(tmp_path) == {"params.yaml": b"mine"}


def test_commands_in_a_project_run_its_own_code(tmp_path):
    project = Project.create(tmp_path, {})
    project.edit("qa/inference/model_loader.py", "There is no finished run", "My copy has no run")
    assert "My copy has no run" in project.run("qa export baseline out", succeeds=False)
