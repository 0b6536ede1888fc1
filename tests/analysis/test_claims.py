import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from qa.analysis.claims import decide_claim
from qa.analysis.effects import build_effect_tables
from qa.analysis.published import build_published_table
from qa.analysis.study import load_study
from qa.analysis.systems import build_system_table
from qa.analysis.thresholds import find_smoothed_threshold
from qa.config.grid import Claim, Grid, Published, System
from qa.paths import ProjectPaths
from qa.scoring.scored import ScoredPredictions
from tests.analysis.test_analysis import make_predictions, make_split

DEMO = ProjectPaths("demo")


@pytest.fixture
def study(project):
    study = load_study(DEMO, Grid.load(DEMO.grid), "squad2")
    vars(study.data.summary)["synthetic"] = False
    return study


def replace_grid(study, **changes):
    return dataclasses.replace(study, grid=study.grid.model_copy(update=changes))


@pytest.mark.parametrize(
    ("fields", "low", "high", "expected"),
    [
        ({"expect": "higher", "size": 6}, 14, 18, "supported"),
        ({"expect": "higher", "size": 6, "test_size": True}, 14, 18, "contradicted"),
        ({"expect": "lower", "size": -2, "test_size": True}, -1.5, 1.5, "contradicted"),
        ({"expect": "lower", "size": -2, "test_size": True}, -3, -1, "supported"),
        ({"expect": "lower"}, -0.5, 0.5, "equivalent"),
        ({"expect": "lower"}, 0.1, 3, "contradicted"),
        ({"expect": "equivalent"}, 0.1, 0.9, "supported"),
        ({"expect": "equivalent"}, 0.5, 2, "unresolved"),
        ({"expect": "equivalent"}, -3, -1.1, "contradicted"),
        ({"expect": "not_higher"}, -5, 0.9, "supported"),
        ({"expect": "not_higher"}, -0.5, 2, "unresolved"),
        ({"expect": "not_lower"}, -2, -0.1, "contradicted"),
    ],
)
def test_decide_claim(fields, low, high, expected):
    assert decide_claim(Claim(variant="a", **fields), low, high, 1) == expected


def test_largest_effect_must_exceed_each_rival(study):
    random = np.random.default_rng(0)
    for run in study.runs:
        level = {"char_multi": 70, "self_attention": 70, "word_dropout": 50}.get(run.variant, 40)
        vars(run.test)["scores"] = random.normal(level, 5, run.test.scores.shape)
    rivals = [["word_dropout"], ["word_dropout", "self_attention"], ["pointnet"]]
    claims = [Claim(variant="char_multi", than="baseline", expect="higher", exceeds=names) for names in rivals]
    table = build_effect_tables(replace_grid(study, claims=claims))["claims"]
    assert table["verdict"].tolist() == ["supported", "unresolved", "not run"]
    assert table["difference"][:2].tolist() == pytest.approx([20, 0], abs=2) and table["rival"][1] == "self_attention"


def test_curve_measures_carry_claims(study):
    for run in study.runs:
        for point, loss in zip(run.record.curve, [6 + (run.variant == "char_multi"), 4], strict=True):
            vars(point)["dev_loss"] = loss + run.record.seed / 100
    claims = [Claim(variant="char_multi", than="baseline", expect="higher", measure=m) for m in ("early_loss", "loss")]
    table = build_effect_tables(replace_grid(study, claims=claims))["claims"]
    assert table["difference"].tolist() == pytest.approx([1, 0])
    assert table["verdict"].tolist() == ["supported", "unresolved"]  # a margin in F1 points does not apply to a loss


def test_untuned_figure_is_compared_with_our_untuned_score(study):
    runs = study.by_variant["baseline"]
    for run in runs:
        vars(run.test)["scores"] = np.full(run.test.scores.shape, 100.0)
    entries = [Published(variant="baseline", system="theirs", f1=90, measure=m) for m in ("f1", "untuned_f1")]
    table = build_published_table(replace_grid(study, published=entries))
    assert table["verdict"].tolist() == ["beats", "below"]
    assert table["f1"][1] == pytest.approx(np.mean([run.test.score_at_threshold(0)[:, 1] for run in runs]))


def test_outside_system_gets_a_paired_interval(study):
    test = study.splits["test"]
    Path("oracle.json").write_text(
        json.dumps({i: "".join(golds[:1]) for i, golds in zip(test.ids, test.golds, strict=True)})
    )
    system = System(than="baseline", predictions=["oracle.json"], title="Oracle")
    (row,) = build_system_table(replace_grid(study, systems={"oracle": system})).to_dict("records")
    ours = np.mean([run.test.scores[:, 1] for run in study.by_variant["baseline"]])
    assert (row["system"], row["f1"], row["verdict"]) == ("Oracle", 100, "better")
    assert row["difference"] == pytest.approx(100 - ours) == (row["low"] + row["high"]) / 2


def test_smoothed_threshold_is_nearer_the_optimum_than_the_argmax():
    """The two kinds of question have margins that mirror each other around 1."""
    random, split, errors = np.random.default_rng(0), make_split(*[("red",), ()] * 500), []
    for _ in range(30):
        dev = ScoredPredictions(split, make_predictions([(0, 3)] * 1000, random.normal([0, 2] * 500, 2)), "joint", 0)
        errors.append([find_smoothed_threshold(dev) - 1, dev.tune_threshold()[0] - 1])
    smoothed, raw = np.square(errors).mean(0)
    assert smoothed < raw / 3
