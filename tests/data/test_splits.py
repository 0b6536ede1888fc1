import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from qa.config.data import HeldOut
from qa.data.questions import Question
from qa.data.splits import count_shared_passage_questions, hold_out_articles

TENTHS = dict.fromkeys(("dev", "test"), HeldOut(taken_from="train", articles=0.1))


def make_questions(pairs):
    return [Question(str(n), title, passage, "What?", ()) for n, (title, passage) in enumerate(pairs)]


def test_a_share_is_of_whole_articles_whatever_their_order():
    rows = make_questions((f"T{n // 3}", f"Passage {n}") for n in range(150))
    splits, reversed_ = (hold_out_articles({"train": order}, TENTHS) for order in (rows, rows[::-1]))
    assert {name: len({q.article for q in part}) for name, part in splits.items()} == {"train": 40, "test": 5, "dev": 5}
    assert len(splits["test"]) == 15 and splits["test"] == reversed_["test"][::-1]


def test_a_title_typed_in_two_ways_is_one_article():
    titles = [spelling.format(n) for n in range(30) for spelling in ("Café {}", " cafe\u0301  {}")]
    splits = hold_out_articles(
        {"train": make_questions((title, f"Passage {n}") for n, title in enumerate(titles))}, TENTHS
    )
    assert [len({int(q.id) // 2 for q in splits[name]}) for name in ("train", "dev", "test")] == [24, 3, 3]


@given(st.lists(st.tuples(st.sampled_from("ABCDEFGH"), st.integers(0, 20), st.booleans()), min_size=3))
def test_no_passage_leaks_even_under_another_title_or_spacing(rows):
    assume(len({number for _, number, _ in rows}) >= 3)
    given_ = make_questions((title, f" MILL  {number}\n" if odd else f"Mill {number}") for title, number, odd in rows)
    splits = hold_out_articles({"train": given_}, TENTHS)
    assert sorted(int(q.id) for part in splits.values() for q in part) == list(range(len(rows))) and all(
        splits.values()
    )
    numbers = [{q.passage.split()[1] for q in part} for part in splits.values()]
    assert sum(map(len, numbers)) == len(set.union(*numbers))


@pytest.mark.parametrize(("other", "count"), [("the  Mill.", 2), ("A mill.", 0)])
def test_overlap(other, count):
    assert (
        count_shared_passage_questions(
            make_questions([("A", "The mill."), ("A", "The mill."), ("A", "Oss.")]), make_questions([("B", other)])
        )
        == count
    )
