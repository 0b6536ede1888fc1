"""Random data in the form that training reads. It needs no spaCy, so the GPU tests can use it on a bare host."""

import numpy as np

from qa.backends.device import select_device
from qa.data.batches import make_batch
from qa.data.prepared import EXAMPLE, Corpus, PreparedDataset
from qa.data.summary import DataSummary, SplitSummary
from qa.files import write_json
from qa.model.inputs import DeviceBatchLoader
from qa.training.trainer import Trainer


def make_random_corpus(passage_lengths, null_token=True, words=40, vector_size=12, word_characters=16):
    """One question per passage, with words of every length and, with a null token, one unanswerable."""
    random = np.random.default_rng(0)
    rows, position = [], 0
    for index, length in enumerate(passage_lengths):
        question_length = 1 + index * 3 % 11
        span = sorted(random.integers(length, size=2)) if index or not null_token else (-1, -1)
        rows.append((position, length, position + length, question_length, *span))
        position += length + question_length
    vectors = random.standard_normal((words, vector_size), np.float32)
    vectors[:3] = 0
    word_lengths = np.array([0, 1, *(1 + np.arange(words - 2) % word_characters)])
    characters = random.integers(1, 30, (words, word_characters)) * (np.arange(word_characters) < word_lengths[:, None])
    tokens = random.integers(2, words, position, dtype=np.int32)
    offsets = np.concatenate([np.arange(n) for row in rows for n in (row[1], row[3])])[:, None] * 2 + [0, 1]
    cases = random.integers(3, size=position, dtype=np.uint8)
    traits = np.arange(words, dtype=np.int32)[:, None] // np.int32([2, 4, 2])
    corpus = Corpus(tokens, offsets.astype(np.int32), cases, vectors, characters.astype(np.uint8), traits)
    return corpus, np.array(rows, EXAMPLE)


def write_random_dataset(directory, passage_lengths):
    """A prepared data set whose three splits are all the same random questions."""
    corpus, examples = make_random_corpus(passage_lengths)
    directory.mkdir(parents=True)
    for name, array in (vars(corpus) | {"examples": examples}).items():
        np.save(directory / f"{name}.npy", array)
    rows = list(range(len(examples)))
    split = {"rows": rows, "ids": list(map(str, rows)), "questions": ["?"] * len(rows), "passages": [0] * len(rows)}
    split["golds"] = [["b"] * (start >= 0) for start in examples["start"].tolist()]
    splits = dict.fromkeys(("train", "dev", "test"), split)
    write_json(
        directory / "text.json", {"splits": splits, "passages": ["b c d " * max(passage_lengths)], "lexicon": {}}
    )
    counts = SplitSummary(**dict.fromkeys(SplitSummary.model_fields, 0) | {"questions": len(rows)})
    DataSummary(
        fingerprint="random",
        synthetic=True,
        lowercase=False,
        sources={},
        splits=dict.fromkeys(splits, counts),
        words=len(corpus.vectors),
        words_with_vectors=len(corpus.vectors),
    ).write_file(directory / "summary.json")
    return PreparedDataset(directory)


def load_inputs(corpus, examples, null_token, context=None, **options):
    context = context or select_device("cpu", "float32")
    arrays = make_batch(corpus, examples, null_token, **options).to_arrays()
    return DeviceBatchLoader(corpus, context.device).load_inputs(context.send_arrays(arrays))


def build_cpu_trainer(config, corpus, examples, seed=0):
    return Trainer(config, corpus, examples, seed, select_device("cpu", config.recipe.precision))
