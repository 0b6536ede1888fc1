"""Studies on users' data: other languages, no pretrained vectors, long answers and invalid rows."""

import json
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import qa
from qa.cli import main
from qa.errors import UserError
from qa.report.caveats import collect_caveats
from qa.scoring.squad import score_answer
from tests.conftest import keep_only_variants, run_pipeline

NAMES = "林王陈李张刘杨黄赵吴"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_row(index, context, question, answer):
    return {"id": index, "context": context, "question": question, "answers": [{"text": answer}]}


def make_chinese_rows():
    return [
        make_row(n, f"第{n}座磨坊由{NAMES[n % 10]}安建造。", "磨坊是谁建的？", f"{NAMES[n % 10]}安") for n in range(60)
    ]


def make_english_rows(answer="the mason"):
    return [make_row(n, f"Mill {n} was built by {answer} long ago.", "Who built it?", answer) for n in range(60)]


def run_study(rows, **data):
    Path("rows.json").write_text(json.dumps(rows))
    Path("english.txt").write_text("。 1 2\nmill 3 4\n")
    settings = {"hidden_size": 8, "epochs": 10, "batch_size": 16, "evaluations_per_epoch": 0.1}
    changes = keep_only_variants() | {"seeds": [0], "files": {"rows": "rows.json", "english": "english.txt"}}
    changes["studies.mine"] = {
        "like": "squad1",
        "data": {"train": "rows", "vectors": "none"} | data,
        "settings": settings,
    }
    return run_pipeline(Path.cwd(), changes | {"variants.plain": {"study": "mine"}})


@pytest.mark.slow
def test_chinese_study_learns_its_own_vectors_and_exports_them():
    assert run_study(make_chinese_rows(), language="zh").tables["variants"]["f1"].tolist() == [100]
    main(["export", "plain", "model"])
    assert load_file("model/weights.safetensors")["embedding.words.tuned_words.offsets"].any()
    assert qa.load("model").answer("磨坊是谁建的？", "第7座磨坊由周安建造。").text == "周安"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "Set `language`"),
        ({"language": "zh", "vectors": "english"}, "a vector for 0% of the text's words.*`vectors: none`"),
        ({"language": "qq"}, "`language: qq`: spaCy cannot tokenize it"),
    ],
)
def test_wrong_language_or_vectors_are_refused(data, message):
    with pytest.raises(UserError, match=message):
        run_study(make_chinese_rows(), **data)


@pytest.mark.parametrize(
    ("language", "prediction", "gold", "f1"),
    [
        ("zh", "林安", "石匠林安", 200 / 3),
        ("zh", "《林安》 BERT。", "林安bert", 100),
        ("de", "„Die Mühle“", "Mühle", 100),
        ("es", "¿el molino?", "molino", 100),
        ("de", "a Mühle", "Mühle", 200 / 3),
        ("en", "“mill”", "mill", 0),  # the official script removes ASCII punctuation only
    ],
)
def test_answers_are_normalized_by_language(language, prediction, gold, f1):
    assert score_answer(prediction, (gold,), language)[1] == pytest.approx(f1)


@pytest.mark.parametrize(("options", "f1"), [([], 200 / 3), (["--language", "zh"], 200 / 3), (["--language", "en"], 0)])
def test_score_command_gives_chinese_partial_credit(capsys, options, f1):
    Path("gold.json").write_text(json.dumps(make_chinese_rows()[:1]))
    Path("predictions.json").write_text(json.dumps({"0": "林"}))
    main(["score", "gold.json", "predictions.json", *options])
    assert json.loads(capsys.readouterr().out)["f1"] == pytest.approx(f1)


@pytest.mark.slow
def test_span_limit_follows_the_training_answers():
    answer = " ".join(f"w{n}" for n in range(26))
    assert run_study(make_english_rows(answer)).tables["decoding"]["joint_f1"].tolist() == [100]
    assert qa.load("plain").answer("Who built it?", f"Mill 3 was built by {answer} long ago.").text == answer


@pytest.mark.slow
def test_invalid_rows_are_skipped_on_request_and_counted_but_still_scored():
    rows = make_english_rows()
    rows += [row | {"id": f"x{row['id']}", "answers": [{"text": "absent"}]} for row in rows] + [
        rows[0] | {"id": "y", "question": ""}
    ]
    with pytest.raises(UserError, match=r"And 41 more.\n.*`skip_invalid_rows: true`"):
        run_study(rows)
    results = run_study(rows, skip_invalid_rows=True)
    assert [split.questions for split in results.studies["mine"].data.splits.values()] == [48, 12, 12]
    assert results.tables["variants"]["f1"].tolist() == [50]
    assert "mine: 49 invalid rows of rows.json were skipped." in [caveat.text for caveat in collect_caveats(results)]
