import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qa.cli import main
from qa.scoring.squad import find_best_threshold, score_answer


@pytest.mark.parametrize(
    ("prediction", "golds", "em", "f1"),
    [
        ("The  Weir!", ("a weir",), 100, 100),
        ("theatre", ("atre",), 0, 0),
        ("old old weir", ("old weir gate", "bridge"), 0, 200 / 3),
        ("", (), 100, 100),
        ("weir", (), 0, 0),
        ("", ("weir",), 0, 0),
        ("", (".", "weir"), 0, 0),
        ("", (".",), 100, 100),
        ("“weir”", ("weir",), 0, 0),
    ],
)
def test_score_answer_matches_expected_values(prediction, golds, em, f1):
    assert score_answer(prediction, golds) == pytest.approx((em, f1))


@given(st.lists(st.tuples(st.integers(-4, 4), st.sampled_from([0, 50, 100]), st.sampled_from([0, 100])), min_size=1))
def test_the_best_threshold_is_the_best(rows):
    margins, answering, abstaining = np.array(rows, float).T
    threshold, score = find_best_threshold(margins, answering, abstaining)
    scores = [np.where(margins > t, abstaining, answering).mean() for t in (threshold, *range(-5, 5))]
    assert scores[0] == pytest.approx(score) == max(scores)


def score(capsys, *paths):
    main(["score", *map(str, paths)])
    printed = capsys.readouterr()
    return json.loads(printed.out), printed.err


def test_the_command_scores_a_missing_prediction_as_zero(tmp_path, capsys):
    answers = {1: ["stone weir"], 2: [], 3: [], 4: ["x"]}
    rows = [{"id": n, "context": "-", "question": "?", "answers": {"text": texts}} for n, texts in answers.items()]
    (tmp_path / "gold").write_text(json.dumps(rows))
    (tmp_path / "given").write_text(json.dumps({"1": "weir", "2": "", "4": ""}))
    scores, warning = score(capsys, tmp_path / "gold", tmp_path / "given")
    expected = {"exact": 25, "f1": 125 / 3, "total": 4, "HasAns_exact": 0, "HasAns_f1": 100 / 3, "HasAns_total": 2}
    assert scores == pytest.approx(expected | {"NoAns_exact": 50, "NoAns_f1": 50, "NoAns_total": 2, "AvNA": 50})
    assert "1 of 4 questions have no prediction" in warning
    with pytest.raises(SystemExit, match=r"error: .*No such file"):
        main(["score", str(tmp_path / "gold"), str(tmp_path / "absent")])
