import json

import pytest

from qa.config.data import DataConfig, HeldOut, Source, Synthetic
from qa.data.prepare import prepare_dataset
from qa.data.prepared import PreparedDataset
from qa.data.questions import read_questions
from qa.data.synthetic import generate_corpus
from qa.errors import UserError


def build(directory, held_out):
    rows = [
        {
            "id": n,
            "title": f"T{n}",
            "context": f"The {word} sank.",
            "question": "What sank?",
            "answers": [{"text": word, "answer_start": 4}],
        }
        for n, word in enumerate(["barge", "ferry", "yacht", "canoe"])
    ]
    for name, content in {
        "train": json.dumps(rows[:3]),
        "test": json.dumps(rows[3:]),
        "vectors": "the 1 2\ncanoe 3 4",
    }.items():
        (directory / name).write_text(content)
    sources = {role: Source(location=str(directory / role)) for role in ("train", "test", "vectors")}
    config = DataConfig(
        sources=sources,
        held_out={"dev": held_out},
        synthetic=None,
        unanswerable=False,
        lowercase=False,
        word_characters=5,
    )
    prepare_dataset(config, directory, directory, directory / "out")
    return PreparedDataset(directory / "out")


def test_splits_and_evaluation_words(tmp_path):
    data = build(tmp_path, HeldOut(taken_from="train", articles=["T1"]))
    assert [data.get_split(name).golds for name in ("dev", "test")] == [[("ferry",)], [("canoe",)]]
    assert len(data.train) == 2
    (example,) = data.get_split("test").examples
    assert data.corpus.vectors[data.corpus.tokens[example["passage"] + example["start"]]].tolist() == [3, 4]
    assert data.summary.splits["dev"].questions_on_training_passages == 0


@pytest.mark.parametrize(("articles", "message"), [(["T9"], "no article T9"), (3, "none of `train`'s 3 articles")])
def test_impossible_splits(tmp_path, articles, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, HeldOut(taken_from="train", articles=articles))


def test_the_synthetic_corpus_follows_its_seed_and_is_well_labelled(tmp_path):
    def make(name, seed):
        paths = {role: tmp_path / name / role for role in ("train", "dev", "test", "vectors")}
        generate_corpus(Synthetic(seed=seed, train=300, dev=1, test=1), True, paths)
        return read_questions(paths["train"]), paths["vectors"].read_text()

    questions, vectors = make("a", 0)
    assert (questions, vectors) == make("b", 0) != make("c", 1)
    assert not any(question.repaired_offsets for question in questions)
    assert len({(q.passage, q.text) for q in questions}) == len(questions)
    assert 0.2 < sum(not question.answers for question in questions) / len(questions) < 0.3
    known = {line.split()[0] for line in vectors.splitlines()}
    assert (
        0.2 < sum(q.answers[0].split()[0].lower() not in known for q in questions if q.answers) / len(questions) < 0.3
    )
