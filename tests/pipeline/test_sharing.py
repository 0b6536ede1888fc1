"""A study on a user's own file, through DVC's queue and remote, and through git alone."""

import json
import shutil

import pytest

from qa.config.data import Synthetic
from qa.data.synthetic import generate_corpus
from tests.conftest import keep_only_variants, write_params
from tests.pipeline.project import Project

OWN = keep_only_variants("basic") | {
    "profile": "cpu",
    "seeds": [0],
    "only": ["mine"],
    "files": {"questions": "data/own/train", "vectors": "data/own/vectors"},  # git ignores both
    "studies.mine": {"like": "squad2", "data": {"train": "questions", "vectors": "vectors"}},
    "studies.mine.settings": {"hidden_size": 8, "max_steps": 3},
    "variants.plain": {"study": "mine"},
    "variants.dropped": {"study": "mine", "word_dropout": "dropout"},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("own"), OWN)
    paths = {role: project.directory / "data/own" / role for role in ("train", "dev", "test", "vectors")}
    generate_corpus(Synthetic(seed=0, train=80, dev=1, test=1), True, paths)
    assert "Training 2 of 2 runs" in project.run("qa sweep && dvc status -q")
    project.commit()
    return project


@pytest.fixture
def project(built, tmp_path):
    return Project(shutil.copytree(built.directory, tmp_path / "copy"))


def clone_project(project, directory):
    project.run(f"git clone -q . {directory}")
    shutil.copytree(project.directory / "data/own", directory / "data/own")
    return Project(directory)


def test_a_clone_needs_only_the_records(project, tmp_path):
    other = clone_project(project, tmp_path / "clone")
    report = other.directory / "reports/cpu/README.md"
    before = report.read_bytes()
    assert b"under CC BY-SA" not in before and b"basic" not in before
    report.unlink()
    assert other.run("dvc repro").count("by its record in") == 2
    assert report.read_bytes() == before and not list(other.directory.glob("data/cpu/runs/*/weights*"))
    assert "--retrain --variants plain --seeds 0" in other.run("qa ask plain -q Who -c Me", succeeds=False)

    write_params(other.directory, OWN | {"seeds": [0, 1]})
    assert "Training 1 of 4 runs" in other.run("qa sweep --variants plain")
    assert "Training 1 of 4 runs" in other.run("qa sweep --retrain --variants plain --seeds 0")
    assert "by its record" not in other.run("dvc repro -sf train@cpu-dropped-0")
    assert all((other.directory / f"data/cpu/runs/{v}-0/weights.safetensors").exists() for v in ("plain", "dropped"))


def test_push_and_pull(project, tmp_path):
    project.run(f"dvc remote add -d shelf {tmp_path / 'shelf'} && dvc push")
    project.commit()
    other = clone_project(project, tmp_path / "clone")
    other.run("dvc pull")
    assert all(name.startswith("locate@") for name in other.get_executed_stages("dvc repro"))
    answers = [json.loads(p.run("qa ask plain --json -q 'Who is it?' -c 'It is Oss.'")) for p in (project, other)]
    assert answers[0] == answers[1]


def test_queued_and_temporary_experiments_find_ignored_files(project):
    assert project.get_trained_runs("dvc exp run --temp -n light -S dropout=0.01") == {"dropped-0"}
    project.run("dvc exp run --queue -S dropout=0.1,0.4 && dvc queue start -j 2 >/dev/null 2>&1")
    status = project.run("until ! dvc queue status | grep -qE 'Queued|Running'; do sleep 2; done; dvc queue status")
    for process in project.get_processes():
        process.kill()
    assert status.count("Success") == 2, status
    project.run("dvc exp apply light")
    record = json.loads((project.directory / "reports/cpu/records/dropped-0/record.json").read_text())
    assert record["config"]["model"]["word_dropout"] == 0.01
    assert not project.get_trained_runs()
