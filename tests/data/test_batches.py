import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qa.data.batches import apply_length_limits, plan_epoch_batches, plan_evaluation_batches
from tests.conftest import build_plan
from tests.corpus import make_random_corpus

RECIPE = build_plan(profile="paper").runs["baseline"].recipe
LENGTHS = st.lists(st.integers(1, 60), min_size=1, max_size=40)


@given(LENGTHS, st.integers(1, 9), st.booleans())
def test_an_epoch_and_an_evaluation_hold_every_example_once(lengths, size, bucketing):
    _, examples = make_random_corpus(lengths)
    batches = plan_epoch_batches(examples, RECIPE.model_copy(update={"batch_size": size, "bucketing": bucketing}), 0, 0)
    assert sorted(np.concatenate(batches).tolist()) == examples.tolist()
    assert len(batches) == -(-len(examples) // size)
    assert sorted(np.concatenate(list(plan_evaluation_batches(examples)))) == list(range(len(examples)))


def test_bucketing_removes_padding_and_still_mixes():
    _, examples = make_random_corpus(np.random.default_rng(0).integers(20, 300, 9000))
    first, second = (plan_epoch_batches(examples, RECIPE, 0, epoch) for epoch in (0, 1))
    assert sum(len(b) * b["passage_length"].max() for b in first) < 1.04 * examples["passage_length"].sum()
    assert not {frozenset(b["passage"]) for b in first} & {frozenset(b["passage"]) for b in second}
    assert abs(np.corrcoef(range(len(first)), [b["passage_length"].max() for b in first])[0, 1]) < 0.3


@given(LENGTHS)
def test_a_window_keeps_its_answer(lengths):
    _, examples = make_random_corpus(lengths)
    cut = apply_length_limits(examples, RECIPE.model_copy(update={"long_examples": "window", "max_passage_tokens": 20}))
    kept = examples[examples["end"] - examples["start"] < 20]
    assert (cut["passage_length"] <= 20).all() and (cut["end"] < cut["passage_length"]).all()
    assert (cut["passage"] + cut["passage_length"] <= kept["passage"] + kept["passage_length"]).all()
    answerable = kept["start"] >= 0
    assert ((cut["start"] >= 0) == answerable).all()
    for edge in ("start", "end"):
        assert (cut["passage"] + cut[edge] == kept["passage"] + kept[edge])[answerable].all()


@pytest.mark.parametrize(("field", "limit"), [("passage_length", 400), ("question_length", 50), ("end", 29)])
def test_the_paper_recipe_drops_what_is_over_its_limits(field, limit):
    _, examples = make_random_corpus([50, 50], null_token=False)
    examples["start"] = examples["end"] = 0
    examples[field] = limit, limit + 1
    assert apply_length_limits(examples, RECIPE)[field].tolist() == [limit]
