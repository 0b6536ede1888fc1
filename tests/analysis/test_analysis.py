import dataclasses
import shutil

import numpy as np
import pytest

from qa.analysis.breakdowns import find_question_word
from qa.analysis.contrasts import list_crossed_contrasts
from qa.analysis.curves import count_examples_to_target
from qa.analysis.effects import build_effect_tables
from qa.analysis.error_analysis import KINDS, classify_errors
from qa.analysis.evaluate import evaluate_profile
from qa.analysis.provenance import get_data_label
from qa.analysis.published import build_published_table
from qa.analysis.study import load_study
from qa.analysis.thresholds import score_model, summarize_scores
from qa.config.grid import Claim, Evaluation, Grid, Published, Variant
from qa.data.prepared import Split
from qa.data.summary import DataSummary, SourceSummary
from qa.errors import UserError
from qa.paths import ProjectPaths
from qa.report.caveats import collect_caveats
from qa.runs.record import CurvePoint
from qa.scoring.ensemble import ensemble_predictions
from qa.scoring.metric import get_metric
from qa.scoring.predictions import Predictions
from qa.scoring.scored import ScoredPredictions
from tests.conftest import PARAMS, PROJECT, build_plan, run_stage, write_params

DEMO = ProjectPaths("demo")
PASSAGE = "red hen and grey goose"


def make_predictions(spans, margins):
    spans = np.array(spans)
    return Predictions(spans[:, None], np.zeros((len(spans), 1)), np.array(margins, float), spans)


def make_split(*golds):
    return Split(np.zeros(len(golds)), [""] * len(golds), [""] * len(golds), [PASSAGE] * len(golds), list(golds))


def test_the_threshold_comes_from_dev_alone():
    splits = {"dev": make_split(("red",), ()), "test": make_split(("red",), ("red",), ())}
    given = {"dev": make_predictions([(0, 3)] * 2, [2, 4]), "test": make_predictions([(0, 3)] * 3, [1, 5, 6])}
    config = build_plan().runs["baseline"]
    summary = summarize_scores(score_model(given, splits, config, Evaluation())["test"])
    assert 1 < summary["threshold"] < 4
    expected = {"f1": 200 / 3, "untuned_f1": 100 / 3, "span_f1": 100, "auroc": 1, "avna": 200 / 3}
    assert {key: summary[key] for key in expected} == pytest.approx(expected)
    assert summarize_scores(score_model(given, splits, config, Evaluation(threshold=5.5))["test"])["f1"] == 100


def test_auroc_counts_ties_as_half():
    scored = ScoredPredictions(
        make_split(("red",), ("red",), (), ()), make_predictions([(0, 3)] * 4, [1, 2, 2, 3]), "joint", 0
    )
    assert get_metric("auroc").compute_mean(scored) == 3.5 / 4


def test_error_kinds():
    spans = [(0, 7), (4, 11), (12, 16), (0, 7), (0, 3), (12, 3), (0, 3)]
    golds = [("red hen",)] * 4 + [(), ("red hen",), ()]
    scored = ScoredPredictions(
        make_split(*golds), make_predictions(spans, [-1, -1, -1, 1, -1, -1, 1]), "independent", 0
    )
    assert classify_errors(scored, [[(0, 7)] * len(gold) for gold in golds]).tolist() == [*range(len(KINDS)), 0]


def test_an_ensemble_averages_probabilities():
    def make_member(spans, probabilities, null):
        return Predictions(np.array([spans]), np.log([probabilities]), np.log([null]), np.array(spans[:1]))

    both = ensemble_predictions(
        [make_member([(0, 3), (4, 7)], [0.5, 0.4], 0.1), make_member([(0, 7), (4, 7)], [0.4, 0.3], 0.3)]
    )
    assert both.spans[0, :3].tolist() == [[4, 7], [0, 3], [0, 7]]
    assert np.exp([*both.scores[0, :3], *both.null_scores]) == pytest.approx([0.35, 0.25, 0.2, 0.2])


def test_examples_to_reach():
    curve = [CurvePoint.model_construct(examples=n, dev_best_f1=f1) for n, f1 in ((100, 20), (200, 60))]
    np.testing.assert_equal([count_examples_to_target(curve, target) for target in (10, 50, 70)], [100, 175, np.nan])


def test_question_words():
    questions = ["To whom?", "In what year, and who?", "Name the whole show.", "Whose?", "HOW many?"]
    assert list(map(find_question_word, questions)) == ["who", "what", "other", "who", "how"]


def test_main_effects_and_interactions():
    grid = build_plan(
        {"cross.base": ["baseline"], "cross.pointnet": [False, True], "cross.word_dropout": [0, 0.1, 0.3]}
    ).grid

    def get_true_score(variant):
        levels = next(cell.levels for cell in grid.cells if cell.variant == variant)
        pointnet, heavy = levels["pointnet"], levels["word_dropout"] == 0.3
        return 60 + 2 * pointnet - 5 * heavy + 3 * pointnet * heavy

    found = {
        term: sum(w * get_true_score(v) for v, w in c.weights) for _, term, c in list_crossed_contrasts(grid, "squad2")
    }
    expected = {"word_dropout=0.1": 0, "word_dropout=0.3": -3.5, "pointnet=true": 3}
    expected |= {"word_dropout=0.1 × pointnet=true": 0, "word_dropout=0.3 × pointnet=true": 3}
    assert found == pytest.approx(expected)


def test_verdicts_on_effects_and_claims(project):
    claims = [
        Claim(variant="char_multi", than="baseline", expect="higher", size=50),
        Claim(variant="char_multi", than="word_dropout", expect="lower", size=-1),
        Claim(variant="self_attention", than="baseline", expect="lower"),
        Claim(variant="baseline", than="pointnet", expect="lower"),
    ]
    study = load_study(DEMO, Grid.load(DEMO.grid).model_copy(update={"claims": claims}), "squad2")
    random = np.random.default_rng(0)
    for run in study.runs:
        level = {"char_multi": 90, "word_dropout": 10}.get(run.variant, 40)
        vars(run.test)["scores"] = random.normal(level, 5, run.test.scores.shape)
    assert set(build_effect_tables(study)["claims"]["verdict"]) == {"none: synthetic data", "not run"}

    vars(study.data.summary)["synthetic"] = False
    tables = build_effect_tables(study)
    assert tables["effects"]["verdict"].tolist() == ["better", "worse", "unresolved"]
    assert set(tables["effects"]["comparisons"]) == {4}
    assert tables["claims"]["verdict"].tolist() == ["supported", "contradicted", "unresolved", "not run"]
    assert tables["claims"]["size_in_interval"].tolist()[:2] == [True, False]

    two_seeds = dataclasses.replace(study, by_variant={v: runs[:2] for v, runs in study.by_variant.items()})
    assert set(build_effect_tables(two_seeds)["effects"]["verdict"]) == {"none: too few seeds"}


def test_a_published_figure_is_beaten_only_where_the_interval_clears_it(project):
    study = load_study(DEMO, Grid.load(DEMO.grid), "squad2")
    random = np.random.default_rng(0)
    for run in study.runs:
        vars(run.test)["scores"] = random.normal(60, 5, run.test.scores.shape)
    checksum = study.data.summary.sources["test"].sha256
    entries = [
        Published(variant=variant, system="theirs", f1=f1, test_file=file)
        for variant in ("baseline", "char_multi")
        for f1, file in ((55, checksum), (59.8, None), (65, checksum), (55, "another"))
    ]
    variants = study.grid.variants | {"char_multi": Variant(study="squad2", parent=None, standalone=True)}
    grid = study.grid.model_copy(update={"published": entries, "variants": variants})
    alone = {"char_multi": study.by_variant["char_multi"][:1]}
    study = dataclasses.replace(study, grid=grid, by_variant=study.by_variant | alone)
    assert set(build_published_table(study)["verdict"]) == {"none: synthetic data"}

    vars(study.data.summary)["synthetic"] = False
    table = build_published_table(study)
    assert table["verdict"].tolist() == ["beats", "unresolved", "below", "none: another test file"] * 2
    assert ((table["low"] + table["high"]) / 2).dropna().tolist() == pytest.approx(table.dropna()["f1"].tolist())
    assert build_published_table(dataclasses.replace(study, by_variant=alone))["verdict"][0] == "none: too few seeds"


def test_evaluation_follows_params_and_needs_no_weights(project):
    for weights in project.glob("data/demo/runs/*/*.safetensors"):
        weights.unlink()
    write_params(project, PROJECT | {"variants.word_dropout": ..., "seeds": [2, 0]})
    run_stage("configure")
    runs = evaluate_profile(DEMO).tables["runs"]
    assert len(runs) == 5 * 2 * 2 and set(runs["seed"]) == {0, 2} and "word_dropout" not in set(runs["variant"])

    shutil.rmtree(DEMO.get_run_directory("basic", 0))
    with pytest.raises(UserError, match="basic-0 holds no finished run"):
        evaluate_profile(DEMO)
    write_params(project, PROJECT | {"dropout": 0.2})
    run_stage("configure")
    with pytest.raises(UserError, match="word_dropout-0 is stale: it was trained with other settings"):
        evaluate_profile(DEMO)


def test_a_file_that_is_not_the_official_one_is_named():
    train, test, other = (
        SourceSummary(name="", sha256=sha256)
        for sha256 in (PARAMS["sources"]["squad2_train"]["sha256"], PARAMS["sources"]["squad2_dev"]["sha256"], "0")
    )
    summaries = [
        DataSummary.model_construct(synthetic=False, sources={"train": t, "test": test}) for t in (train, other)
    ]
    labels = list(map(get_data_label, summaries))
    assert labels == ["official SQuAD", "not the official train file"]


def test_only_does_not_shrink_the_family_of_comparisons(project):
    def count_comparisons(changes):
        write_params(project, PROJECT | changes)
        run_stage("configure")
        results = evaluate_profile(DEMO)
        is_partial = any("partial report" in caveat.text for caveat in collect_caveats(results))
        return set(results.get_table("effects", "squad2")["comparisons"]), is_partial

    (total,), is_partial = count_comparisons({})
    assert total > 2 and not is_partial
    assert count_comparisons({"only": ["baseline", "char_multi"]}) == ({total}, True)


def test_a_test_set_that_overlaps_training_gets_no_verdict(project):
    study = load_study(DEMO, Grid.load(DEMO.grid), "squad2")
    vars(study.data.summary)["synthetic"] = False
    vars(study.data.summary.splits["test"])["questions_on_training_passages"] = 1
    tables = build_effect_tables(study) | {"published": build_published_table(study)}
    for name in ("effects", "claims", "published"):
        assert set(tables[name]["verdict"]) - {"not run"} == {"none: test overlaps training"}
