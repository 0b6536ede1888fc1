"""Changed and extra test sets, predicted from stored weights."""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import qa
from qa.cli import main
from qa.config.data import Synthetic
from qa.data.prepared import PreparedDataset
from qa.data.questions import read_questions
from qa.data.synthetic import generate_corpus
from qa.errors import UserError
from qa.report.blocks import Table, flatten_blocks
from qa.report.document import build_document
from qa.scoring.squad import score_answers
from tests.conftest import PARAMS, build_plan, keep_only_variants, run_pipeline, run_stage

FILES = {name: f"own/{name}" for name in ("train", "dev", "test", "vectors", "shifted")}
CHANGES = keep_only_variants("basic") | {
    "profile": "cpu",
    "only": ["mine"],
    "files": {f"my_{name}": path for name, path in FILES.items()},
    "studies.mine": {"like": "squad2", "data": {role: f"my_{role}" for role in ("train", "dev", "test", "vectors")}},
    "studies.mine.data.lowercase": True,
    "studies.mine.settings": {"hidden_size": 8, "max_steps": 12, "batch_size": 8, "evaluations_per_epoch": 1},
    "variants.plain": {"study": "mine"},
    "variants.frozen": {"study": "mine", "learning_rate": 1e-9},
    "variants.basic": ...,
}
EXTRA = {"studies.mine.data.extra_tests": ["my_shifted"]}


def run_without_training(changes):
    with mock.patch("qa.training.loop._run_steps", side_effect=AssertionError("it trained")):
        return run_pipeline(Path.cwd(), CHANGES | changes)


def get_f1(results, split):
    runs = results.tables["runs"]
    return runs[runs["split"] == split]["f1"].tolist()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tests")
    paths = {name: directory / path for name, path in FILES.items()}
    generate_corpus(Synthetic(seed=0, train=40, dev=10, test=10, shifted=12), True, paths)
    return directory, run_pipeline(directory, CHANGES)


@pytest.fixture
def before(trained, tmp_path):
    with chdir(shutil.copytree(trained[0], tmp_path / "copy")):
        yield trained[1]


def test_changed_test_file_is_predicted_from_the_weights_as_an_extra_set_is(before):
    extra = run_without_training(EXTRA)
    changed = run_without_training({"studies.mine.data.test": "my_shifted"})
    assert get_f1(changed, "test") == get_f1(extra, "my_shifted") != get_f1(before, "test")
    assert get_f1(extra, "test") == get_f1(before, "test") == get_f1(run_without_training({}), "test")
    assert get_f1(changed, "dev") == get_f1(before, "dev")


def test_extra_set_has_the_scores_of_the_served_model(before):
    results, questions = run_without_training(EXTRA), read_questions(Path(FILES["shifted"]))
    answers = [answer.text for answer in qa.load("plain-0").answer_all(questions)]
    expected = score_answers(answers, [question.answers for question in questions], "en")[:, 1].mean()
    assert any(answers) and get_f1(results, "my_shifted")[0] == pytest.approx(expected)


def test_each_set_has_its_own_verdicts_and_a_leaked_one_has_none(before):
    results = run_without_training({"studies.mine.data.extra_tests": ["my_shifted", "my_train"]})
    assert results.tables["effects"].equals(before.tables["effects"])
    effects = results.tables["test_set_effects"].set_index("test_set")
    scores = results.tables["test_set_scores"].set_index(["test_set", "variant"])["f1"]
    assert effects["difference"]["my_shifted"] == pytest.approx(scores["my_shifted"].diff()["frozen"])
    assert effects["low"]["test"] == before.tables["effects"]["low"][0] != effects["low"]["my_shifted"]
    assert effects["verdict"]["my_train"] == "none: test overlaps training"
    tables = {block.name: block for block in flatten_blocks(build_document(results)) if isinstance(block, Table)}
    assert tables["mine-test-set-scores"].header == ["variant", "test F1", "my_shifted F1", "my_train F1"]
    assert tables["mine-test-set-effects"].rows[0][3::3] == effects["verdict"].tolist()


def test_records_suffice_for_a_clone_and_for_recompute(before):
    changes = EXTRA | {"studies.mine.data.test": "my_shifted", "studies.mine.data.extra_tests": ["my_test"]}
    expected = run_without_training(changes)
    with mock.patch("qa.report.write._write_figure", return_value=b""):
        run_stage("report", "cpu")
        runs = pd.read_csv("reports/cpu/runs.csv")
        shutil.rmtree("data")
        main(["recompute", "cpu"])
    assert pd.read_csv("reports/cpu/runs.csv").equals(runs)
    assert run_without_training(changes).tables["runs"].equals(expected.tables["runs"])
    with pytest.raises(UserError, match=r"no weights, so it cannot predict my_train.*--retrain --variants plain"):
        run_without_training(changes | {"studies.mine.data.extra_tests": ["my_train"]})


@pytest.mark.parametrize(
    ("role", "old", "new", "is_same"),
    [
        ("test", "Which", "WHICH Zebra wHAT", True),
        ("dev", "Which", "What", False),
        ("train", "Which", "What", False),
        ("train", "When", "when", False),
        ("vectors", "\nwhen -", "\nwhen ", False),
    ],
)
def test_training_fingerprint_covers_all_but_test(before, role, old, new, is_same):
    path = Path(FILES[role])
    text = path.read_text()
    path.write_text(text.replace(old, new) if old in text else text.replace(new, old))
    run_stage("preprocess", "cpu", "mine")
    summary, original = PreparedDataset(Path("data/cpu/prepared/mine")).summary, before.studies["mine"].data
    assert summary.fingerprint != original.fingerprint and summary.has_same_training_data(original) == is_same


def test_new_run_predicts_its_extra_sets_before_its_record_is_shared(before):
    run_without_training(EXTRA)
    shutil.rmtree("reports")
    shutil.rmtree("data/cpu/work")
    shutil.rmtree("data/cpu/runs/plain-0")
    run_stage("train", "cpu", "plain", 0)
    record = json.loads(Path("reports/cpu/records/plain-0/record.json").read_bytes())
    assert record["seed"] == 0 and Path("reports/cpu/records/plain-0/predictions-my_shifted.npz").exists()


def test_squad1_lists_squadshifts_and_studies_on_other_data_do_not():
    declared = {"studies.squad1.data.extra_tests": PARAMS["studies"]["squad1"]["data"]["extra_tests"]}
    own = {"files": {"q": "q.json"}, "studies.mine": {"like": "squad1", "data": {"train": "q"}}}
    plan = build_plan(declared | own | {"variants.mine": {"study": "mine"}}, "cpu")
    assert [source.sha256[:6] for source in plan.data["squad1"].extra_tests.values()] == ["1d50a0", "b4ac34"]
    assert not plan.data["mine"].extra_tests and not build_plan(declared).data["squad1"].extra_tests
    with pytest.raises(UserError, match="Did you mean `squadshifts_reddit`"):
        build_plan({"studies.squad1.data.extra_tests": ["squadshifts_redit"]}, "cpu")
