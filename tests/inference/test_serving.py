import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import torch

import qa
from qa import kernels
from qa.analysis.results import Results
from qa.analysis.study import load_study
from qa.cli import main
from qa.config.grid import Grid
from qa.data.predictions import read_predictions
from qa.data.questions import read_questions
from qa.inference import model_loader
from qa.paths import ProjectPaths
from tests.conftest import PROJECT, keep_only_variants, run_pipeline, run_stage, write_params

DEMO = ProjectPaths("demo")
QUESTION, CONTEXT = "Who keeps bees?", "\n Tessaly keeps 😀 bees in Måløy."


def run_command(capsys, *arguments):
    main(list(map(str, arguments)))
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("study", "variant", "out"), [("squad2", "char_multi", "p.csv"), ("squad1", "bidaf", "p.json")]
)
@pytest.mark.parametrize("threshold", ["tuned", 1.5])
def test_predict_gives_the_pipelines_own_answers(project, capsys, study, variant, out, threshold):
    write_params(project, PROJECT | {"evaluation.threshold": threshold})
    run_stage("configure")
    run_command(capsys, "predict", f"{variant}-1", DEMO.get_raw_directory(study) / "dev.json", "-o", out)
    dev = load_study(DEMO, Grid.load(DEMO.grid), study).by_variant[variant][1].scored["dev"]
    expected = dev.predictions.get_answers(dev.split.passages, "joint", dev.threshold)
    assert read_predictions(Path(out)) == dict(zip(dev.split.ids, expected, strict=True))
    assert any(expected) if threshold != "tuned" else model_loader.find_model(f"{variant}-1").threshold == dev.threshold


def test_an_ensemble_scores_what_the_report_says(project, capsys):
    gold = DEMO.get_raw_directory("squad2") / "test.json"
    run_command(
        capsys, "predict", *(DEMO.get_run_directory("baseline", seed) for seed in range(3)), gold, "-o", "p.json"
    )
    reported = Results.load(DEMO.evaluation).tables["decoding"].set_index("variant")["ensemble_f1"]["baseline"]
    assert json.loads(run_command(capsys, "score", gold, "p.json"))["f1"] == pytest.approx(reported)


def test_an_export_answers_alike_without_its_project(project, tmp_path, capsys):
    questions = read_questions(DEMO.get_raw_directory("squad2") / "test.json")
    texts = [q.text for q in questions], [q.passage for q in questions]
    before = qa.load("char_multi").answer(*texts)
    run_command(capsys, "export", "char_multi", tmp_path / "model")
    with chdir(tmp_path):
        shutil.rmtree(project / "data")
        model = qa.load("model")
        assert model.answer(*texts) == before
        alone = [model.answer(*pair) for pair in zip(*texts, strict=True)]
        assert [(a.start, a.end) for a in alone] == [(a.start, a.end) for a in before]
        assert [a.confidence for a in alone] == pytest.approx([a.confidence for a in before], abs=1e-4)
        card = Path("model/README.md").read_text()
        assert "of no use on real text" in card and "](" not in card
        assert not any(str(tmp_path).encode() in path.read_bytes() for path in Path("model").iterdir())


def test_a_word_that_training_never_saw_keeps_its_vector(project):
    own = shutil.copytree(DEMO.get_raw_directory("squad1"), "own")
    vectors = Path(own, "vectors.txt")
    size = len(vectors.read_text().splitlines()[0].split()) - 1
    vectors.write_text(vectors.read_text() + "quokka " + " ".join(["2"] * size) + "\n")
    files = {"squad1_train": "own/train.json", "squad1_dev": "own/test.json", "en_core_web_lg": str(vectors)}
    settings = {"profiles.cpu.settings.max_steps": 2, "studies.squad1.data.dev.articles": 1}
    run_pipeline(project, keep_only_variants("basic") | settings | {"profile": "cpu", "seeds": [0], "files": files})
    main(["export", "basic", "model"])
    known, unknown, other = qa.load("model").answer(
        ["Who?"] * 3, [f"A {w} sat." for w in ("Quokka", "Xuokka", "Yuokka")]
    )
    assert known.confidence != pytest.approx(unknown.confidence) == other.confidence

    vectors.write_text(vectors.read_text().replace("quokka", "xuokka"))  # an unused word, so the run stays current
    shutil.rmtree("data/vectors")
    run_stage("preprocess", "cpu", "squad1")
    assert qa.load("basic").answer("Who?", "A Xuokka sat.").confidence == pytest.approx(known.confidence)


def test_a_model_trained_for_independent_decoding_serves_valid_spans(project):
    context = " ".join(question.passage for question in read_questions(DEMO.get_raw_directory("squad1") / "test.json"))
    answers = qa.load("basic").answer([f"{word} is it?" for word in ("Who", "When", "Where", "What")], context)
    assert all(1 <= len(answer.text.split()) <= 15 for answer in answers)


@pytest.mark.parametrize("name", ["model", "bidaf"])
def test_changed_model_code_is_refused(project, monkeypatch, name):
    main(["export", "bidaf", "model"])
    monkeypatch.setattr(model_loader, "compute_code_fingerprint", lambda _: "edited")
    qa.load(name)  # an edit that changes no output is accepted
    monkeypatch.setattr(kernels, "join_products", lambda c, a, b: torch.cat([c, a, c * b, c * a], 2))
    with pytest.raises(qa.UserError, match="no longer gives its stored outputs"):
        qa.load(name)


@pytest.mark.parametrize("threshold", ["tuned", 1.5])
def test_model_card_says_whether_dev_chose_the_threshold(project, threshold):
    write_params(project, PROJECT | {"evaluation.threshold": threshold})
    run_stage("configure")
    main(["export", "baseline", "model"])
    assert ("checkpoint and the threshold" in Path("model/README.md").read_text()) == (threshold == "tuned")


def test_missing_grid_points_at_params(project):
    DEMO.grid.unlink()  # as after the configure stage has failed
    with pytest.raises(qa.UserError, match=r"Correct any error in params.yaml"):
        qa.load("baseline")


def test_ask(project, capsys):
    Path("context.txt").write_text(CONTEXT, "utf-8-sig")
    typed = json.loads(run_command(capsys, "ask", "bidaf", "--question", QUESTION, "--context", CONTEXT, "--json"))
    answer = qa.load("bidaf", "basic").answer(QUESTION, CONTEXT)
    assert isinstance(answer, qa.Answer) and answer.text == CONTEXT[answer.start : answer.end] != ""
    assert json.loads(run_command(capsys, "ask", "bidaf", "-q", QUESTION, "-f", "context.txt", "--json")) == typed
    assert vars(qa.load("bidaf").answer(QUESTION, CONTEXT)) == pytest.approx(typed, abs=1e-4)
    said = run_command(capsys, "ask", "bidaf", "basic", "-q", QUESTION, "-c", CONTEXT)
    assert said.startswith(f"{answer.text}\ncharacters {answer.start} to {answer.end}, confidence 0.")

    write_params(project, PROJECT | {"evaluation.threshold": -99})
    run_stage("configure")
    assert "No answer" in run_command(capsys, "ask", "baseline", "-q", QUESTION, "-c", CONTEXT)


def test_a_long_document_among_short_ones(project):
    contexts = [CONTEXT] * 63 + ["Oss has a mill. " * 1000, "!" * 20_000, "x"]
    answers = qa.load("self_attention").answer([QUESTION] * len(contexts), contexts)
    assert len(answers) == 66 and np.isfinite([answer.confidence for answer in answers]).all()
    assert all(a.text == (c[a.start : a.end] if a.text else "") for a, c in zip(answers, contexts, strict=True))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", "basline-0", "-q", "Who?", "-c", "Me."], "Did you mean `baseline-0`"),
        (["ask", "basic", "-q", " ", "-c", "Me."], "no text in its `question`"),
        (["ask", "basic", "-q", "Who?", "-c", "caf\udce9"], "broken character at position 3"),
        (["ask", "basic", "-q", "Who?", "-c", "a " * 2_500_001], "The limit is 5,000,000"),
        (["ask", "basic", "-q", "Who?", "-f", "absent.txt"], "absent.txt"),
        (["predict", "basic", "data/demo/raw/squad1/dev.json", "-o", "data/demo/raw/squad1/dev.json"], "another name"),
        (["export", "basic", "data"], "not empty"),
    ],
    ids=range(7),
)
def test_invalid_input_get_one_message(project, arguments, message):
    with pytest.raises(SystemExit, match=f"error: .*{message}"):
        main(arguments)


@pytest.mark.parametrize("name", ["weights.safetensors", "vectors.f32", "vector-index.safetensors", "model.json"])
def test_a_truncated_export_is_refused(project, name):
    main(["export", "basic", "model"])
    Path("model", name).write_bytes(Path("model", name).read_bytes()[:-9])
    with pytest.raises(qa.UserError, match="damaged"):
        qa.load("model")
