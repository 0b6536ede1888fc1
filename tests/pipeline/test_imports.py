import subprocess
import sys

import pytest
import yaml

from qa.runs.fingerprint import UNHASHED_MODULES, collect_backend_modules, collect_variant_modules, is_within
from qa.runs.source_hash import collect_modules, find_module_path
from tests.conftest import ROOT, build_plan

# They read and write files and report errors, and decide nothing about a stage's output.
IO_MODULES = ("qa.errors", "qa.files", "qa.logs", "qa.paths", "qa.pipeline.stage", "qa.processes", "qa.stored")
STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"]


def list_imported_modules(code):
    command = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"]
    return set(subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.split())


def test_modules_outside_training_do_not_import_torch_spacy_or_numba():
    modules = "qa.cli, qa.config.resolve, qa.data.sources, qa.analysis.evaluate, qa.report.write, qa.sweep.command"
    assert not list_imported_modules(f"import {modules}, qa.runs.carry_over") & {"torch", "spacy", "numba"}


def test_fingerprint_covers_what_training_imports_and_back_ends_load_on_demand():
    modules = list_imported_modules("import qa.training.loop")
    assert not modules & {"spacy", "dvc", "pandas", "numba", "triton"}
    hashed = collect_variant_modules(build_plan().runs["basic"]).keys()
    source_modules = {m for m in modules if m.startswith("qa.") and find_module_path(m).name != "__init__.py"}
    assert {m for m in source_modules - hashed if not is_within(m, UNHASHED_MODULES)} == set()


@pytest.mark.parametrize(("backend", "unhashed"), [("cpu", set()), ("cuda", {"self_check", "verification"})])
def test_back_end_hash_covers_its_files(backend, unhashed):
    files = {path.stem for path in (ROOT / "qa/backends" / backend).glob("[a-z]*.py")}
    assert {
        name for name in files if f"qa.backends.{backend}.{name}" not in collect_backend_modules(backend)
    } == unhashed


@pytest.mark.parametrize("stage", sorted(STAGES.keys() - {"train", "cross"}))  # these two depend on a fingerprint
def test_stage_dependencies_cover_its_imports(stage):
    dependencies = [ROOT / path for path in STAGES[stage].get("do", STAGES[stage])["deps"]]
    # `RunStore` imports training and inference only to run them, under code that a run's fingerprint covers.
    excluded = (
        *IO_MODULES,
        "qa.training.loop",
        "qa.training.checkpoint",
        "qa.inference.run_prediction",
        "qa.backends.gpu_errors",
    )
    paths = map(find_module_path, collect_modules([f"stages.{stage}"], lambda module: is_within(module, excluded)))
    assert [path for path in paths if not any(map(path.is_relative_to, dependencies))] == []
