"""Searches, with their trials run in this process."""

import shutil
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pytest

from qa.config.grid import Grid
from qa.data.prepared import PreparedDataset
from qa.errors import UserError
from qa.paths import ProjectPaths
from qa.report.tuning import build_tuning_table
from qa.runs.record import RunRecord
from qa.runs.search_record import SearchRecord, TrialRecord
from qa.sweep.executor import JobFinished
from qa.tuning.search import Search
from tests.conftest import TINY, build_plan, keep_only_variants, run_pipeline, run_stage, write_params

PATHS = ProjectPaths("demo")
TUNING = {"trials": 7, "space": {"learning_rate": {"low": 1e-6, "high": 0.05, "log": True}, "rnn": ["gru", "lstm"]}}
CHANGES = TINY | keep_only_variants("basic", "bidaf") | {"seeds": [0], "studies.squad1.tuning": TUNING}
CHANGES |= {"profiles.demo.settings.evaluations_per_epoch": 4}


class InlineExecutor:
    """It trains each job as it starts, one at a time."""

    def __init__(self, on_progress=lambda job, progress: None):
        self.on_progress, self.events, self.names = on_progress, [], []

    def describe_resources(self):
        return "inline"

    def has_capacity(self):
        return not self.events

    def start_job(self, job):
        self.names.append(job.name)
        job.run_training(lambda progress: self.on_progress(job, progress))
        self.events = [(job.name, JobFinished())]

    def poll_events(self, timeout):
        events, self.events = self.events, []
        return events

    def close(self):
        pass


def use_executor(executor):
    return mock.patch("qa.sweep.runner._create_executor", return_value=executor)


def load_searches():
    return {name: SearchRecord.read_file(PATHS.get_search_path(name)) for name in ("basic", "bidaf")}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tuning")
    with use_executor(InlineExecutor()):
        return directory, run_pipeline(directory, CHANGES)


@pytest.fixture
def results(tuned, tmp_path):
    with chdir(shutil.copytree(tuned[0], tmp_path / "copy")):
        yield tuned[1]


def test_every_variant_gets_the_budget_and_trains_with_its_best_trial(results):
    for name, search in load_searches().items():
        assert len(search.trials) == 7 and search.trials[0].settings == {"learning_rate": 0.012, "rnn": "gru"}
        best = max((trial for trial in search.trials if trial.state == "complete"), key=lambda t: max(t.scores))
        config = RunRecord.load(PATHS.get_run_directory(name, 0)).config
        assert {key: config.get_setting(key) for key in best.settings} == best.settings
    trials = [trial for search in load_searches().values() for trial in search.trials]
    assert {len(trial.scores) < 5 for trial in trials if trial.state == "pruned"} == {True}
    table = build_tuning_table(results, "squad1")
    assert "7 trials for each variant over learning_rate from 1e-06 to 0.05 on a log scale" in table.caption
    assert f"learning_rate: {best.settings['learning_rate']}" in table.rows[1][1]


def test_interrupted_search_repeats_exactly_and_never_reads_test(results):
    expected, interrupted, get_split = load_searches(), set(), PreparedDataset.get_split
    shutil.rmtree(PATHS.work_root)

    def interrupt_once(job, progress):
        if len(progress.curve) == 2 and job.name not in interrupted:
            interrupted.add(job.name)
            raise KeyboardInterrupt

    def get_training_split(data, name):
        assert name != "test"
        return get_split(data, name)

    with mock.patch.object(PreparedDataset, "get_split", get_training_split):
        for _ in range(15):
            with use_executor(InlineExecutor(interrupt_once)), mock.patch("qa.training.loop.CHECKPOINT_SECONDS", 0):
                try:
                    run_stage("tune", "demo")
                except KeyboardInterrupt:
                    continue
    assert len(interrupted) == 14 and load_searches() == expected


def test_larger_budget_trains_only_the_new_trials(results):
    expected = load_searches()["basic"].trials
    write_params(Path(), CHANGES | {"studies.squad1.tuning": TUNING | {"trials": 8}})
    run_stage("configure")
    with use_executor(executor := InlineExecutor()):
        run_stage("tune", "demo")
    assert executor.names == ["basic+trial7", "bidaf+trial7"] and load_searches()["basic"].trials[:7] == expected


def test_committed_search_is_taken_only_while_it_is_current(results):
    load_searches()["basic"].write_file(PATHS.get_search_record_path("basic"))
    shutil.rmtree(PATHS.work_root)
    tuning = Grid.load(PATHS.grid).get_tunings()["basic"]
    assert Search(PATHS, "basic", tuning).get_next_trial() is None
    assert Search(PATHS, "basic", tuning.model_copy(update={"seed": 1})).get_next_trial()


def test_diverged_trial_uses_its_share_of_the_budget(results):
    tuning = {"trials": 4, "space": {"learning_rate": [0.012, 1e37]}}
    with use_executor(InlineExecutor()):
        run_pipeline(Path.cwd(), CHANGES | {"studies.squad1.tuning": tuning})
        search = load_searches()["basic"]
        assert {trial.state for trial in search.trials} == {"complete", "diverged"} and search.chosen_trial == 0
        tuning["space"]["learning_rate"][0] = 2e37
        with pytest.raises(UserError, match="Every trial of basic diverged"):
            run_pipeline(Path.cwd(), CHANGES | {"studies.squad1.tuning": tuning})


@pytest.mark.parametrize(("scores", "expected"), [([0, 9, 9], None), ([0, 1, 9], 2), ([0, 3, 3], 3), ([0], None)])
def test_trial_is_pruned_below_the_median_of_the_earlier_ones(results, scores, expected):
    search = Search(PATHS, "basic", Grid.load(PATHS.grid).get_tunings()["basic"])
    search.trials = [
        TrialRecord(settings={}, fingerprint="", state="complete", scores=[n, n, 2 * n]) for n in (1, 2, 3)
    ]
    assert search.create_trial({}).job.count_scores_until_pruned(scores) == expected


def test_space_is_resolved_by_the_type_of_each_setting():
    space = {"layer_dropout": {"low": 0, "high": 0.5}, "epochs": {"low": 1, "high": 2}}
    space |= {"hidden_size": {"low": 8, "high": 16}, "char_cnn": ["none", "single"]}
    changes = keep_only_variants("baseline", "best_squad2") | {"studies.squad2.tuning": {"trials": 1, "space": space}}
    tunings = build_plan(changes).grid.get_tunings()
    resolved = tunings.pop("baseline").space
    assert [type(resolved[key].low) for key in ("layer_dropout", "epochs", "hidden_size")] == [float, float, int]
    assert resolved["char_cnn"][0] is None and resolved["char_cnn"][1]["widths"] == [5] and not tunings
    assert not build_plan(changes | {"profiles.demo.studies.squad2.tuning": {"trials": 0}}).grid.get_tunings()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"learning_rat": [1, 2]}, "Did you mean `learning_rate`"),
        ({"word_dropout": [0, 0.1]}, "`word_dropout` tests this setting"),
        ({"clip_norm": [1, 2]}, r"`baseline\+clip_norm=3` tests this setting"),
        ({"layer_dropout": {"low": 0, "high": 1}}, "tuning.space.layer_dropout: should be less than 1"),
        ({"learning_rate": {"low": 0, "high": 1, "log": True}}, "above 0"),
        ({"learning_rate": {"low": 2, "high": 1}}, "below `high`"),
        ({"learning_rate": [0.1, 0.1]}, "repeat"),
        ({"select_by": ["f1", "em"]}, "cannot be tuned"),
        ({}, "needs a `space`"),
    ],
)
def test_invalid_space_is_refused(space, message):
    changes = {"studies.squad2.tuning": {"trials": 2, "space": space}}
    with pytest.raises(UserError, match=message):
        build_plan(changes | {"cross.base": ["baseline"], "cross.clip_norm": [3, 5]})
