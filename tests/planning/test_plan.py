import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from qa.analysis.contrasts import collect_contrasts
from qa.analysis.multiplicity import ContrastFamily
from qa.analysis.statistics import VarianceModel
from qa.cli import main
from qa.config.grid import Grid
from qa.paths import ProjectPaths
from qa.pipeline.direct import DirectPipeline
from qa.planning.plan import simulate_schedule
from qa.planning.power import compute_study_power
from qa.planning.probe import RunCost, measure_run_cost
from qa.runs.record import WEIGHTS
from qa.runs.store import RunStore
from tests.conftest import PROJECT, build_plan, run_stage, write_params

PATHS = ProjectPaths("demo")
COST = RunCost(50, 10, step_count=10, weight_bytes=2**20, checkpoint_bytes=2**22, question_count=0)


@pytest.fixture
def run_plan(project, capsys):
    def run_plan(changes, *arguments):
        write_params(Path(), PROJECT | changes)
        run_stage("configure")
        capsys.readouterr()
        with (
            mock.patch("qa.planning.command.create_pipeline", return_value=DirectPipeline(Grid.load(PATHS.grid))),
            mock.patch.object(DirectPipeline, "prepare_data"),
            mock.patch("qa.planning.plan._measure_costs", lambda jobs, *_: [COST] * len(jobs)),
        ):
            main(["plan", "-j", "2", *arguments])
        return capsys.readouterr().out

    return run_plan


def test_plan_names_each_stale_run_and_its_reason(run_plan):
    assert "All 18 runs are up to date" in run_plan({})
    shutil.rmtree(PATHS.work_root)
    (PATHS.get_run_directory("basic", 1) / WEIGHTS).write_bytes(b"damaged")
    record = PATHS.get_run_directory("bidaf", 2) / "record.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"fingerprint": "other"}))
    plan = json.loads(run_plan({"dropout": 0.05, "variants.new": {"parent": "basic", "standalone": True}}, "--json"))
    assert {(run["variant"], run["seed"]): run["reason"] for run in plan["runs"]} == {
        **{("word_dropout", seed): "word_dropout: 0.1 → 0.05" for seed in range(3)},
        ("new", 0): "new",
        ("basic", 1): "its files are missing or damaged",
        ("bidaf", 2): "its code changed",
    }
    assert plan["seconds"] == 3 * 60 and plan["disk_bytes"] == 6 * 3 * 2**20 + 2 * 2**22


def test_plan_counts_the_trials_of_an_unfinished_search(run_plan):
    text = run_plan({"studies.squad1.tuning": {"trials": 6, "space": {"ema": [0, 0.9]}}}, "--effect", "0.01")
    assert "6 of 18 runs are stale" in text and "with 12 trials" in text and "about 8 min" in text
    assert "Even 100 seeds would not detect 0.01 F1" in text


def test_probe_counts_the_steps_and_weights_of_the_real_run(project):
    store = RunStore.from_paths(PATHS, "basic", 0)
    cost, record = measure_run_cost(store.job), json.loads((store.output / "record.json").read_bytes())
    assert (cost.step_count, cost.weight_bytes) == (record["curve"][-1]["step"], 4 * record["parameters"])


def test_schedule_fills_the_first_free_slot():
    assert simulate_schedule([5, 1, 1, 4], 2) == 6 and simulate_schedule([], 3) == 0


def test_planned_effect_and_seeds_have_about_their_power_in_the_real_analysis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qa.planning.power.ASSUMED_PASSAGE_ERROR", 0)
    grid = build_plan().grid
    power = compute_study_power(PATHS, grid, "squad2", 1.0, 0.6)
    names = [name for name in grid.list_variants("squad2") if not grid.variants[name].standalone]
    alpha, random = ContrastFamily(collect_contrasts(grid, "squad2"), {}).alpha, np.random.default_rng(0)
    for effect, seed_count in ((power.detectable_effect, 3), (1.0, power.required_seeds)):
        detections = []
        for _ in range(400):
            totals = {name: random.normal(effect * (name == "pointnet"), 0.6, (seed_count, 1)) for name in names}
            estimate = VarianceModel(totals, np.ones(1)).estimate_contrast({"pointnet": 1, "baseline": -1})
            detections.append(estimate.compute_interval(alpha)[0] > 0)
        assert 0.74 < np.mean(detections) < 0.88
