import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from qa.data import tokens
from qa.data.questions import Question
from qa.data.tokens import tokenize_questions
from qa.data.vocabulary import Vocabulary
from tests.conftest import build_plan


def make_question(passage, span=None, text="Which?"):
    return Question("1", "", passage, text, (), span)


def get_token_texts(text, example, passage):
    offsets = text.offsets[example["passage"] :]
    return passage[offsets[example["start"], 0] : offsets[example["end"], 1]]


def test_spans_match_expected_values():
    passage = "\n Élodie's 2.75-litre 😀 jug"
    spans = {(2, 8): "Élodie", (11, 12): "2.75", (24, 27): "jug", (10, 22): "2.75-litre"}
    text = tokenize_questions([make_question(passage, span) for span in spans], lowercase=True)
    assert [get_token_texts(text, example, passage) for example in text.examples] == list(spans.values())
    assert [text.words[t] for t in text.tokens] == ["élodie", "'s", "2.75", "-", "litre", "😀", "jug", "which", "?"]


@given(st.text("ab .,'-\n\u00a0é😀", min_size=1, max_size=30), st.data())
def test_a_span_is_the_fewest_tokens_that_cover_the_answer(passage, data):
    start = data.draw(st.integers(0, len(passage) - 1))
    end = data.draw(st.integers(start + 1, len(passage)))
    assume(passage[start:end].strip())
    text = tokenize_questions([make_question(passage, (start, end))], lowercase=False)
    (example,) = text.examples
    assert passage[start:end].strip() in get_token_texts(text, example, passage)
    assert text.offsets[example["start"], 1] > start and text.offsets[example["end"], 0] < end


def test_workers_give_the_same_result(monkeypatch):
    questions = [make_question(f"Passage {n // 2} ends.", (0, 7), f"Question {n}?") for n in range(20)]
    alone = tokenize_questions(questions, False)
    monkeypatch.setattr(tokens, "_TEXTS_PER_WORKER", 4)
    np.testing.assert_equal(vars(tokenize_questions(questions, False)), vars(alone))


def test_a_very_long_token_is_split_and_keeps_its_offsets():
    passage = "Go " + "x" * 450 + " home"
    text = tokenize_questions([make_question(passage)], lowercase=False)
    assert [passage[a:b] for a, b in text.offsets[:5]] == ["Go", "x" * 200, "x" * 200, "x" * 50, "home"]


def test_vocabulary_is_fitted_on_training_text_alone():
    text = tokenize_questions(
        [make_question("ab b", text="b ab b"), make_question("Mills MILL mill", text="zz")], lowercase=False
    )
    vocabulary = Vocabulary.from_training_data(
        text, 1, build_plan().data["squad2"].model_copy(update={"word_characters": 4})
    )
    assert (vocabulary.alphabet, vocabulary.question_words) == ("ba", ["b", "ab"])
    assert vocabulary.encode_characters(["", "", "abzab", "b"]).tolist() == [
        [0, 0, 0, 0],
        [1, 0, 0, 0],
        [3, 2, 1, 3],
        [2, 0, 0, 0],
    ]
    corpus = vocabulary.build_corpus(text, np.ones((len(text.real_words), 1)))
    lower, stems, ranks = corpus.traits[corpus.tokens[4:8]].T.tolist()  # b Mills MILL mill
    assert [len(set(lower)), len(set(stems)), ranks, corpus.cases[4:8].tolist()] == [3, 2, [1, 0, 0, 0], [0, 1, 2, 0]]
