import copy
import gc
import os
import runpy
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import settings
from ruamel.yaml import YAML

from qa.analysis.results import Results
from qa.backends.device import select_device
from qa.backends.process import tune_process
from qa.config.params import Params, read_params, validate_config
from qa.config.resolve import resolve_plan
from qa.data.prepared import PreparedDataset
from qa.paths import ProjectPaths

ROOT = Path(__file__).parent.parent
PARAMS = YAML(typ="safe").load(ROOT / "params.yaml")
VARIANTS = list(PARAMS["variants"])

SLOW_TESTS = (
    *("pipeline/", "analysis/test_recompute", "report/test_report", "backends/", "model/test_plugins"),
    *("drift/", "analysis/test_statistics.py::test_false_verdict", "model/test_reader.py::test_every_combination"),
    *("runs/test_carry_over", "runs/test_fingerprint", "training/test_loop", "runs/test_test_sets", "tuning/"),
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
tune_process()
select_device("cpu", "float32")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when the kernels are imported


def pytest_collection_modifyitems(items):
    """Tests that start subprocesses, train a project or draw a report are slow. `make test-quick` runs the rest."""
    for item in items:
        if "trained_project" in item.fixturenames or item.nodeid.removeprefix("tests/").startswith(SLOW_TESTS):
            item.add_marker("slow")


def edit_params(changes):
    """params.yaml with dotted keys set, or removed where the value is `...`. It lists no extra test set."""
    content = copy.deepcopy(PARAMS)
    content["studies"]["squad1"]["data"]["extra_tests"] = []  # so that no test downloads them
    for key, value in changes.items():
        *parents, last = key.split(".")
        node = content
        for parent in parents:
            node = node.setdefault(parent, {})
        if value is ...:
            del node[last]
        else:
            node[last] = copy.deepcopy(value)
    return content


def build_plan(changes=None, profile="demo"):
    return resolve_plan(validate_config(Params, edit_params({"profile": profile} | (changes or {})), ".".join))


TINY = {
    "profiles.demo.data.synthetic": {"seed": 1, "train": 60, "dev": 12, "test": 12},
    "profiles.demo.settings.hidden_size": 8,
    "profiles.demo.settings.batch_size": 16,
    "profiles.demo.settings.evaluations_per_epoch": 2,
    "profiles.demo.studies.squad2.settings": {"highway_layers": 1},
}


def keep_only_variants(*variants):
    return {f"variants.{name}": ... for name in VARIANTS if name not in variants}


def write_params(directory, changes):
    (directory / "params.yaml").write_text(yaml.safe_dump(edit_params(changes), sort_keys=False))


def copy_code(directory):
    """With the bytecode, which saves each subprocess from compiling."""
    for name in ("qa", "stages"):
        shutil.copytree(ROOT / name, directory / name)


def run_stage(name, *arguments):
    """Run a stage's script in this process."""
    runpy.run_path(str(ROOT / "stages" / f"{name}.py"))["main"](*arguments)
    gc.enable()
    gc.unfreeze()


def run_pipeline(directory, changes):
    """Every stage up to evaluate, without DVC."""
    write_params(directory, changes)
    with chdir(directory):
        run_stage("configure")
        grid = resolve_plan(read_params(Path("params.yaml"))).grid
        for study in grid.studies:
            run_stage("download", grid.profile, study)
            run_stage("preprocess", grid.profile, study)
        run_stage("tune", grid.profile)
        for variant, seed in grid.list_runs():
            run_stage("train", grid.profile, variant, seed)
        run_stage("cross", grid.profile)
        run_stage("predict", grid.profile)
        run_stage("evaluate", grid.profile)
    return Results.load(directory / ProjectPaths(grid.profile).evaluation)


PROJECT = TINY | keep_only_variants("baseline", "char_multi", "word_dropout", "self_attention", "basic", "bidaf")


@pytest.fixture(scope="session")
def trained_project(tmp_path_factory):
    """A small project whose runs are done. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("project")
    run_pipeline(directory, PROJECT)
    return directory


@pytest.fixture
def project(trained_project, tmp_path):
    with chdir(shutil.copytree(trained_project, tmp_path / "project")):
        yield Path.cwd()


@pytest.fixture(scope="session")
def prepared(trained_project):
    return {
        study: PreparedDataset(trained_project / ProjectPaths("demo").get_prepared_directory(study))
        for study in PARAMS["studies"]
    }
