import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from qa.analysis.passage_scores import PassageScores, SplitScores, StudyScores
from qa.cli import main
from tests.pipeline.project import ENVIRONMENT

RUNS = np.random.default_rng(0).integers(100, 200, (4, 3, 50))


def write_scores(variants, questions="same", overlaps_training=False):
    totals = {name: runs.tolist() for name, runs in variants.items()}
    split = SplitScores(questions=questions, overlaps_training=overlaps_training, sizes=[4] * 50, totals=totals)
    study = StudyScores(synthetic=False, margin=1, splits={"dev": split})
    PassageScores(studies={"mine": study}).write_file(Path("reports/cpu/scores.json"))


@pytest.fixture(autouse=True)
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("params.yaml").write_text("profile: cpu")
    write_scores({"kept": RUNS[0], "edited": RUNS[1], "removed": RUNS[2]})
    command = "git init -q && git add -A && git commit -qm results && git update-ref refs/exps/ab/cd/trial HEAD"
    subprocess.run(command, shell=True, check=True, env=ENVIRONMENT)


@pytest.mark.parametrize(
    ("options", "runs", "expected"),
    [
        ({}, RUNS[3] + 80, ["identical", "better"]),
        ({}, RUNS[3], ["identical", "unresolved"]),
        ({}, RUNS[1, :2], ["identical", "identical"]),
        ({}, RUNS[3, :1], ["identical", "none: too few seeds"]),
        ({"overlaps_training": True}, RUNS[3] + 80, ["identical", "none: test overlaps training"]),
        ({"questions": "other"}, RUNS[3], ["none: other questions"] * 2),
    ],
)
def test_revisions_are_compared_variant_by_variant(capsys, options, runs, expected):
    write_scores({"kept": RUNS[0], "edited": runs, "added": RUNS[2] + 1}, **options)
    main(["compare", "trial", "--json"])
    rows = json.loads(capsys.readouterr().out)
    assert [(row["variant"], row["verdict"]) for row in rows] == list(zip(["kept", "edited"], expected, strict=True))
    if "questions" not in options:
        assert rows[1]["difference"] == pytest.approx((runs.mean() - RUNS[1].mean()) / 4)
    main(["compare", "HEAD", "workspace"])
    lines = capsys.readouterr().out.splitlines()
    assert lines[-1].endswith(expected[1]) and max(map(len, lines)) <= 100


def test_revision_without_scores_is_named():
    Path("params.yaml").write_text("profile: demo")
    with pytest.raises(SystemExit, match=r"workspace has no reports/demo/scores.json"):
        main(["compare", "HEAD"])
