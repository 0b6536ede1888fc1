import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from qa.cli import main

COUNT = 400
CORRECT = np.random.default_rng(0).random((6, COUNT)) < np.array([[0.5]] * 3 + [[0.7]] * 3)
NAMES = [f"{side}/{seed}.json" for side in "ab" for seed in range(3)]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [{"id": n, "context": f"Mill {n}", "question": "What?", "answers": ["Mill"]} for n in range(COUNT)]
    Path("gold.json").write_text(json.dumps(rows))
    for name, correct in zip(NAMES, CORRECT, strict=True):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(json.dumps({n: "Mill" if right else "pond" for n, right in enumerate(correct)}))


def run_compare(capsys, *arguments):
    main(["compare", "gold.json", *arguments, "--json"])
    return json.loads(capsys.readouterr().out)


def test_one_file_a_side_is_the_paired_t_test(capsys):
    result, expected = run_compare(capsys, NAMES[0], NAMES[3]), stats.ttest_rel(100.0 * CORRECT[3], 100.0 * CORRECT[0])
    assert [result[key] for key in ("low", "high", "p_value")] == pytest.approx(
        [*expected.confidence_interval(), expected.pvalue]
    )
    assert result["verdict"] == "better" and not result["covers_seed_noise"]
    main(["compare", "gold.json", NAMES[3], NAMES[0]])
    text = capsys.readouterr().out
    assert f"B − A: {-result['difference']:+.2f} F1" in text and "worse\nSeed noise is not covered" in text


@pytest.mark.parametrize("sides", [["a", "b"], ["a/*.json", ",".join(NAMES[3:])], [*NAMES[:3], "--vs", *NAMES[3:]]])
def test_several_files_a_side_are_seeds(capsys, sides):
    result = run_compare(capsys, *sides)
    assert result["difference"] == pytest.approx(100 * (CORRECT[3:].mean() - CORRECT[:3].mean()))
    assert (result["files_a"], result["files_b"], result["covers_seed_noise"]) == (3, 3, True)
    assert result["low"] < 20 < result["high"]


def test_equal_predictions_are_equivalent(capsys):
    result = run_compare(capsys, NAMES[0], NAMES[0])
    assert [result[key] for key in ("difference", "low", "high", "p_value", "verdict")] == [0, 0, 0, 1, "equivalent"]


def test_missing_predictions_score_zero(capsys):
    Path("few.json").write_text('{"0": "Mill"}')
    assert run_compare(capsys, "few.json", "b")["f1_a"] == 100 / COUNT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gold.json", "a", "absent"], "no prediction file at absent"),
        (["gold.json", "a,a/0.json", "b"], "lists a file twice"),
        (["gold.json", *NAMES], "--vs"),
        (["a/0.json", "b/0.json"], "give three arguments"),
    ],
)
def test_invalid_arguments_get_one_message(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["compare", *arguments])


def test_compare_imports_no_heavy_library():
    code = "import sys; from qa.cli import main; main(['compare', 'gold.json', 'a', 'b']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "spacy", "pandas", "dvc", "scipy.stats"} & set(modules)
