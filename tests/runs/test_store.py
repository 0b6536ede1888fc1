import errno
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from qa.paths import ProjectPaths
from qa.runs.record import PREDICTIONS, RECORD, WEIGHTS
from qa.runs.store import RunStore
from qa.sweep.executor import run_job
from qa.training import loop


@pytest.fixture
def store(project):
    return replace(RunStore.from_paths(ProjectPaths("demo"), "basic", 0), committed=Path("records/basic-0"))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_run_that_dvc_deleted_before_recording_it_comes_back(store):
    before = read_files(store.output)
    shutil.rmtree(store.output)
    assert store.materialize_output() and read_files(store.output) == before
    assert set(read_files(store.committed)) == {PREDICTIONS, RECORD}


def test_forcing_a_recorded_run_trains_it_again_rather_than_losing_its_weights(store):
    store.materialize_output()
    store.release_work_files()
    shutil.rmtree(store.output)
    assert store.materialize_output() is None
    shutil.rmtree(store.job.work)  # as in a clone
    assert "by its record" in store.materialize_output()


@pytest.mark.parametrize("fault", ["another seed", "mixed files", "a cut record"])
def test_a_record_that_is_not_this_run_is_never_taken(store, fault):
    other = ProjectPaths("demo").get_run_directory("basic", 1)
    shutil.copytree(other if fault == "another seed" else store.output, store.committed)
    if fault == "mixed files":
        shutil.copy(other / PREDICTIONS, store.committed)
    if fault == "a cut record":
        (store.committed / RECORD).write_bytes((store.output / RECORD).read_bytes()[:99])
    for directory in (store.output, store.job.work):
        shutil.rmtree(directory)
    assert store.materialize_output() is None


@pytest.mark.parametrize("name", ["checkpoint.safetensors", WEIGHTS, RECORD])
def test_a_full_disk_is_named_and_damages_nothing(store, monkeypatch, name):
    write, before = Path.write_bytes, read_files(store.output)

    def fill(path, data):
        if not path.name.endswith(name):
            return write(path, data)
        write(path, data[:9])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Path, "write_bytes", fill)
    assert f"{name}: No space left on device" in run_job(store.job, lambda _: None).error
    monkeypatch.undo()
    assert store.materialize_output() and read_files(store.output) == before and not list(store.job.work.rglob(".*"))


def test_a_users_file_beside_a_record_survives_a_rerun(store):
    store.materialize_output()
    (store.committed / "notes.txt").write_text("mine")
    store.materialize_output()
    assert (store.committed / "notes.txt").read_text() == "mine"
