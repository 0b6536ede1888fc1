import gzip
import json

import pandas as pd
import pytest

from qa.cli import main
from qa.data.predictions import check_writable, read_predictions, write_predictions
from qa.data.questions import read_questions
from qa.errors import UserError

PASSAGE = "Tessaly keeps bees. Her bees made 40 jars in Måløy."
QUESTIONS = [
    {"id": "1", "question": "Who keeps bees?", "answers": [{"text": "Tessaly", "answer_start": 0}]},
    {"id": "2", "question": "Who keeps wasps?", "answers": [], "is_impossible": True},
]
ROWS = [
    {"id": 1, "context": PASSAGE, "question": "Who keeps bees?", "answers": {"text": ["Tessaly"], "answer_start": [0]}},
    {"id": 2, "context": PASSAGE, "question": "Who keeps wasps?", "answers": {"text": [""], "answer_start": [0]}},
]

STUDIO = [
    {"id": row["id"], "data": {"text": PASSAGE, "question": row["question"]}, "annotations": [{"result": result}]}
    for row, result in zip(ROWS, [[{"value": {"start": 0, "end": 7, "text": "Tessaly"}}], []], strict=True)
]


TABLE = pd.DataFrame(ROWS).drop(columns="answers").assign(answer=["Tessaly", None], answer_start=[0, None])
QUAC_QUESTION = {"id": "2", "question": "Who?", "answers": [{"text": "CANNOTANSWER", "answer_start": len(PASSAGE) + 1}]}


def make_studio_task(value, passage=PASSAGE):
    return {"id": 1, "data": {"text": passage, "question": "Who?"}, "annotations": [{"result": [{"value": value}]}]}


def make_squad_file(questions, passage=PASSAGE):
    return json.dumps({"data": [{"title": "Bees", "paragraphs": [{"context": passage, "qas": questions}]}]})


def save(directory, content, name="file.json"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory / name


def make_answered_row(text, start, passage=PASSAGE):
    return make_squad_file(
        [{"id": "q7", "question": "What?", "answers": [{"text": text, "answer_start": start}]}], passage
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", make_squad_file(QUESTIONS)),
        ("a.json", "\ufeff" + make_squad_file(QUESTIONS)),
        ("a.json.gz", gzip.compress(make_squad_file(QUESTIONS).encode())),
        ("a.jsonl", "\r\n".join(map(json.dumps, ROWS)) + "\r\n\r\n"),
        ("a.json", json.dumps(ROWS)),
        ("a.json", json.dumps({"data": ROWS})),
        ("a.json", make_squad_file(QUESTIONS).encode("utf-16")),
        ("a.parquet", pd.DataFrame(ROWS).to_parquet()),
        ("a.PARQUET.gz", gzip.compress(pd.DataFrame(ROWS).astype({"id": float}).to_parquet())),
        ("a.json", json.dumps({"features": [], "rows": [{"row_idx": 0, "row": row} for row in ROWS]})),
        ("a.json", json.dumps(STUDIO)),
        ("a.json", json.dumps([ROWS[0] | {"answers": {"text": "Tessaly"}}, ROWS[1] | {"answers": []}])),
        ("a.json", json.dumps([ROWS[0] | {"answers": ["Tessaly"]}, ROWS[1] | {"answers": [""]}])),
        ("a.json", pd.DataFrame(ROWS).to_json()),
        ("a.csv", TABLE.to_csv(index=False)),
        ("a.csv", "Bees\r\n" + TABLE.rename(columns=str.title).to_csv(index=False, sep=";")),
        ("a.tsv", TABLE.rename(columns={"answer": "text"}).to_csv(sep="\t")),
        ("a.jsonl", TABLE.to_json(orient="records", lines=True)),
        ("a.json", make_squad_file([QUESTIONS[0], QUAC_QUESTION], f"{PASSAGE} CANNOTANSWER")),
        ("a.json", json.dumps([make_studio_task({"start": 0, "end": 7}), STUDIO[1]])),
        ("a.json", json.dumps([make_studio_task({"text": ["Tessaly"]}), STUDIO[1]])),
    ],
    ids=range(21),
)
def test_each_form_reads_alike(tmp_path, name, content):
    read = [(q.id, q.passage, q.answers, q.span) for q in read_questions(save(tmp_path, content, name))]
    assert read == [("1", PASSAGE, ("Tessaly",), (0, 7)), ("2", PASSAGE, (), None)]


def test_questions_without_ids_get_ones_that_do_not_depend_on_their_order(tmp_path):
    bare = [{key: value for key, value in question.items() if key != "id"} for question in QUESTIONS]
    forward, backward = (
        [q.id for q in read_questions(save(tmp_path, make_squad_file(qs)))] for qs in (bare, bare[::-1])
    )
    assert forward == backward[::-1] and len(set(forward)) == 2


@pytest.mark.parametrize(
    ("text", "start", "span"),
    [("40 jars", 3, (34, 41)), ("bees", 25, (24, 28)), ("bees", 13, (14, 18)), ("Ma\u030aløy", 45, (45, 50))],
)
def test_an_offset_is_repaired_where_it_is_unambiguous(tmp_path, text, start, span):
    (question,) = read_questions(save(tmp_path, make_answered_row(text, start)))
    assert (question.span, question.repaired_offsets) == (span, span[0] != start)
    assert question.answers == (PASSAGE[span[0] : span[1]],)


@pytest.mark.parametrize(("start", "span"), [(0, (0, 7)), (1, (0, 7)), (12, (12, 19))])
def test_an_answer_matches_any_kind_of_space(tmp_path, start, span):
    (question,) = read_questions(save(tmp_path, make_answered_row("40 jars", start, "40\xa0jars, or\n40 jars")))
    assert question.span == span


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_answered_row("bees", 3), "question q7: .*could be at any of"),
        (make_answered_row("bees", float("inf")), "question q7: .*a whole `answer_start`"),
        (make_answered_row("wasps", 3), "question q7: .*not in its passage"),
        (make_answered_row("x", 0, " \n"), "question q7 has no text in its `context`"),
        (make_squad_file([{"id": "q7", "question": "", "answers": []}]), "question q7 has no text in its `question`"),
        (make_squad_file([{"id": "q7", "question": "Who?"}]), "question q7 has no `answers`"),
        (make_squad_file([QUESTIONS[0] | {"is_impossible": True}]), "question 1 is marked `is_impossible`"),
        (make_squad_file([QUESTIONS[0], QUESTIONS[1] | {"id": 1}]), "two different questions have the id 1"),
        (make_squad_file(QUESTIONS)[:-9], "not valid JSON"),
        ('{"context": "Måløy"}'.encode("cp1252"), "not UTF-8"),
        (json.dumps([STUDIO[0] | {"annotations": []}]), "question 1 was skipped or not annotated"),
        (json.dumps([ROWS[0] | {"answers": "Tessaly"}]), "question 1: `answers` should list"),
        (json.dumps([ROWS[0] | {"answers": [{"text": ["Tessaly"]}]}]), "question 1: `answers` should list"),
        ("[" * 100_000, "not valid JSON"),
        ('{"1": "an answer"}', "not a question-answer file"),
        ("", "is empty"),
    ],
    ids=range(16),
)
def test_unusable_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=f"file.json.*{message}"):
        read_questions(save(tmp_path, content))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.json", '{"1": "a, b", "2": ""}'),
        ("p.json", '[{"id": 1, "prediction_text": "a, b"}, {"id": "2", "prediction_text": ""}]'),
        ("p.csv", 'Id, Predicted\n1, "a, b"\n2, \n'),
        ("p.csv", 'Id,Predicted\n1,"a, b"\n2,\n'),
        ("p.csv", "\ufeffMy run\r\npredicted;id\r\na, b;1\r\n;2\r\n;\r\n"),
    ],
)
def test_predictions_read_alike(tmp_path, name, content):
    assert read_predictions(save(tmp_path, content, name)) == {"1": "a, b", "2": ""}


def test_an_unquoted_comma_is_not_a_shorter_answer(tmp_path):
    with pytest.raises(UserError, match="line 2"):
        read_predictions(save(tmp_path, "Id,Predicted\n1,a, b\n", "p.csv"))


@pytest.mark.parametrize("name", ["p.json", "p.csv", "p.csv.gz"])
def test_predictions_come_back_as_written_and_hold_no_formula(tmp_path, name):
    answers = {"-1": "=1+1", "2": "", "3": 'a, "b"\nc', "4": "'-40", "5": "'tis Måløy"}
    write_predictions(tmp_path / name, answers)
    assert read_predictions(tmp_path / name) == answers
    assert name != "p.csv" or (tmp_path / name).read_text().startswith("Id,Predicted\n'-1,'=1+1\n2,\n")


def test_check_counts_and_compares(tmp_path, capsys):
    slipped = QUESTIONS[0] | {"id": "3", "answers": [{"text": "Tessaly", "answer_start": 1}]}
    other = save(tmp_path, json.dumps([{"context": PASSAGE.upper(), "question": "Who?"}]), "other.json")
    main(["check", str(save(tmp_path, make_squad_file([*QUESTIONS, slipped]))), str(other)])
    expected = {"questions": 3, "unanswerable": 1, "repaired_offsets": 1, "repaired_ids": ["3"], "unlabelled": 0}
    assert (expected | {"questions_on_passages_of": {str(other): 3}}).items() <= json.loads(
        capsys.readouterr().out
    ).items()
    main(["check", str(other)])
    assert json.loads(capsys.readouterr().out)["unlabelled"] == 1
    with pytest.raises(SystemExit, match=r"question 9 has no `answers`.*Other questions are labelled"):
        main(["check", str(save(tmp_path, make_squad_file([*QUESTIONS, {"id": 9, "question": "Why?"}])))])


def test_mrqa_gives_the_detected_span_and_all_references(tmp_path):
    detected = [{"text": "bees", "char_spans": [[24, 27]]}]
    question = {"qid": "m", "question": "What?", "answers": ["bees", "honeybees"], "detected_answers": detected}
    lines = [{"header": {"split": "dev"}}, {"context": PASSAGE, "qas": [question]}]
    (read,) = read_questions(save(tmp_path, "\n".join(map(json.dumps, lines))))
    assert (read.id, read.span, read.answers) == ("m", (24, 28), ("bees", "honeybees"))


def test_label_studio_text_with_escaped_newline_is_the_selection(tmp_path):
    task = make_studio_task({"start": 4, "end": 16, "text": "old red\\nhen"}, "The old  red\nhen sat.")
    assert read_questions(save(tmp_path, json.dumps([task])))[0].answers == ("old  red\nhen",)


def test_all_invalid_questions_are_listed_with_their_nearest_occurrences(tmp_path):
    questions = [{"id": n, "question": "?", "answers": [{"text": "ox", "answer_start": 10 * n + 5}]} for n in range(25)]
    with pytest.raises(UserError) as raised:
        read_questions(save(tmp_path, make_squad_file(questions, "ox .......".ljust(10) * 30)))
    lines = str(raised.value).splitlines()
    assert len(lines) == 21 and lines[-1] == "And 5 more." and "[70, 80, 90, 100, 110]" in lines[9]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.json", '{"1": "a", "1": "b"}', "two different answers to 1"),
        ("p.csv", 'Id,Predicted\n1,"a\n2,b\n', "a quote is not closed"),
    ],
)
def test_ambiguous_predictions_are_refused(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read_predictions(save(tmp_path, content, name))


def test_only_earlier_predictions_for_the_same_questions_are_replaced(tmp_path):
    source = save(tmp_path, '{"question": "Who?", "context": "Me."}')
    for name in ("p.json", "p.csv.gz"):
        write_predictions(tmp_path / name, {"1": "=a"})
        check_writable(tmp_path / name, source, ["1", "2"], force=False)
    annotated = save(tmp_path, "Id,Predicted,Note\r\n1,a,wrong\r\n", "notes.csv")
    for path, ids in ((tmp_path / "p.json", ["2"]), (annotated, ["1"])):
        with pytest.raises(UserError, match="--force"):
            check_writable(path, source, ids, force=False)
        check_writable(path, source, ids, force=True)
    (tmp_path / "link.json").symlink_to(source)
    with pytest.raises(UserError, match="is the input"):
        check_writable(tmp_path / "link.json", source, ["1"], force=True)


def test_scoring_an_unlabelled_file_is_refused(tmp_path):
    gold, predictions = save(tmp_path, json.dumps(ROWS[1:])), save(tmp_path, '{"2": ""}', "p.json")
    with pytest.raises(SystemExit, match="unlabelled"):
        main(["score", str(gold), str(predictions)])


@pytest.mark.parametrize("ending", [" CANNOTANSWER", "\u00a0CANNOTANSWER \n", " CANNOTANSWER."])
def test_quac_marker_is_no_answer_whatever_surrounds_it(tmp_path, ending):
    row = {
        "context": f"It is Oss.{ending}",
        "question": "Why?",
        "answers": [{"text": "CANNOTANSWER", "answer_start": 11}],
    }
    (tmp_path / "quac.json").write_text(json.dumps(row))
    assert read_questions(tmp_path / "quac.json")[0].answers == ()


@pytest.mark.parametrize(
    "fields",
    [
        {"answer": "Oss", "answer_start": float("nan")},
        {"answers": ["Oss"], "detected_answers": [{"char_spans": [[6.0, "8"]]}]},
        {
            "data": {"text": "It is Oss.", "question": "What?"},
            "annotations": [{"result": [{"value": {"start": 6.0, "end": "9"}}]}],
        },
    ],
)
def test_offsets_as_pandas_writes_them(tmp_path, fields):
    row = fields if "data" in fields else {"context": "It is Oss.", "question": "What?"} | fields
    (tmp_path / "rows.json").write_text(json.dumps(row))
    assert read_questions(tmp_path / "rows.json")[0].span == (6, 9)
