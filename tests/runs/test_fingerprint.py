"""Which edits make which runs stale. Each case edits a copy of the source, and hashes it in a subprocess."""

import ast
import json
import subprocess
import sys

import pytest

from qa.files import hash_json
from qa.runs.source_hash import normalize_syntax
from tests.conftest import ROOT, VARIANTS, copy_code
from tests.documentation import DOCUMENTED_FILES, read_documented_file

PRINT_FINGERPRINTS = """
import json, pathlib, sys, types
from qa.config.params import read_params
from qa.config.resolve import resolve_plan
from qa.runs.fingerprint import compute_backend_code, compute_variant_fingerprint
data = types.SimpleNamespace(summary=types.SimpleNamespace(get_training_fingerprint=str))
runs = resolve_plan(read_params(pathlib.Path(sys.argv[1])), "paper").runs
hashes = {name: compute_variant_fingerprint(config, data) for name, config in runs.items()}
print(json.dumps(hashes | {name: compute_backend_code(name).code for name in ("cpu", "cuda")}))
"""
STRONGEST = {"best_squad1", "one_epoch_squad1", "best_squad2"}
STATEMENT = "\nEDITED = True\n"


def compute_fingerprints(directory):
    command = [sys.executable, "-c", PRINT_FINGERPRINTS, ROOT / "params.yaml"]
    return json.loads(subprocess.run(command, cwd=directory, check=True, capture_output=True).stdout)


@pytest.fixture(scope="module")
def original():
    return compute_fingerprints(ROOT)


@pytest.fixture
def find_changed(original, tmp_path):
    copy_code(tmp_path)
    return lambda: {name for name, value in compute_fingerprints(tmp_path).items() if value != original[name]}


def test_comments_docstrings_formatting_and_unused_additions_change_nothing(find_changed, tmp_path):
    for path in (tmp_path / "qa").rglob("*.py"):
        tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef):
                node.body.insert(0, ast.Expr(ast.Constant("Another docstring.")))
        path.write_text(f"# A comment.\n{ast.unparse(tree)}\n", "utf-8", newline="\r\n")
    for name in DOCUMENTED_FILES:
        (tmp_path / name).write_text(read_documented_file(name), "utf-8")
    for name in ("model", "training"):
        with (tmp_path / f"qa/config/{name}.py").open("a") as file:
            file.write(f"    new_{name}_setting: int = 3\n")
    assert find_changed() == set()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("model/layers/pointnet.py", {"pointnet", "pointnet_primed"}),
        ("model/layers/matching.py", STRONGEST),
        ("training/optimizers/muon.py", STRONGEST),
        ("backends/cuda/recurrence_kernels.py", {"cuda"}),
        ("backends/cpu/tile.py", {"cpu"}),
        ("model/rnn.py", set(VARIANTS)),
        ("inference/decoding.py", set(VARIANTS)),
        ("analysis/statistics.py", set()),
    ],
)
def test_an_edit_changes_the_fingerprints_that_use_the_file(name, expected, find_changed, tmp_path):
    with (tmp_path / "qa" / name).open("a") as file:
        file.write(STATEMENT)
    assert find_changed() == expected


def test_changing_a_default_changes_the_variants_that_rely_on_it(find_changed, tmp_path):
    path = tmp_path / "qa/config/training.py"
    path.write_text(path.read_text().replace("beta2: Probability = 0.999", "beta2: Probability = 0.9"))
    changed = find_changed()
    assert "basic" in changed and not changed & {"baseline", *STRONGEST}  # Adadelta, and an explicit `beta2`


def test_syntax_hash_is_independent_of_the_python_version():
    """Python 3.12, 3.14 and 3.15 give this value."""
    source = (
        'import a\nasync def f[T](x: T = 0, *, y=b"e"[0:]) -> None:\n    return f"{x!r:>{y}} é" "z" if x else 1e3\n'
    )
    assert hash_json(normalize_syntax(ast.parse(source)))[:16] == "d90b17ababd717f4"


@pytest.mark.parametrize(
    "pair", [("x = 0", "x = False"), ("x = 1", "x = 1.0"), ("x = ''", "x = None"), ("a[:1]", "a[1:]")]
)
def test_syntax_hash_distinguishes_similar_code(pair):
    first, second = (normalize_syntax(ast.parse(source)) for source in pair)
    assert first != second
