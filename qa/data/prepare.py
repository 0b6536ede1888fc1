"""The preprocess stage: a study's sources become the arrays that `PreparedDataset` reads."""

import shutil
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from qa.config.data import DataConfig, Source
from qa.config.types import ENGLISH
from qa.data.download import fetch_source
from qa.data.fingerprints import compute_training_fingerprint, hash_data
from qa.data.prepared import CORPUS_ARRAYS, EXTRA_TESTS, SPECIAL_WORDS
from qa.data.questions import Question, count_questions
from qa.data.sources import get_extra_test_sources, get_sources
from qa.data.splits import count_shared_passage_questions, load_extra_test, load_splits
from qa.data.summary import DataSummary, SourceSummary, SplitSummary
from qa.data.tokens import TokenizedText, tokenize_questions
from qa.data.vectors import generate_vectors, lookup_vectors
from qa.data.vocabulary import Vocabulary
from qa.errors import UserError
from qa.files import write_atomically, write_json
from qa.scoring.normalization import is_unspaced_text

SPLITS = ("train", "dev", "test")
_MIN_COVERAGE = 0.25  # of the running words


def prepare_dataset(config: DataConfig, raw: Path, downloads: Path, output_directory: Path) -> DataSummary:
    sources = get_sources(config, raw)
    fetched = {role: fetch_source(source, downloads) for role, source in sources.items()}
    splits, skipped_counts = load_splits({role: fetched[role][0] for role in SPLITS if role in fetched}, config)
    splits = {split: splits[split] for split in SPLITS}
    if config.language == ENGLISH and is_unspaced_text(question.text for question in splits["train"][:1000]):
        raise UserError(
            f"{fetched['train'][0]} is in a script without spaces, which English tokenization cannot split. "
            "Set `language` in the study's `data`, such as `language: zh`."
        )

    extra_sources = get_extra_test_sources(config, raw)
    extra_files = {name: fetch_source(source, downloads) for name, source in extra_sources.items()}
    extra_tests = {name: load_extra_test(path, config) for name, (path, _) in extra_files.items()}

    corpora = [list(chain(*splits.values())), *(questions for questions, _ in extra_tests.values())]
    texts = [tokenize_questions(questions, config.lowercase, config.language) for questions in corpora]
    vectors = _load_vectors(texts, (fetched["vectors"][0], sources["vectors"].member) if config.has_vectors else None)
    vocabulary = Vocabulary.from_training_data(texts[0], len(splits["train"]), config)
    writer = _DatasetWriter(config, vocabulary, splits)
    summaries = {role: _summarize_source(s, fetched[role][1], skipped_counts[role]) for role, s in sources.items()}
    for index, (name, (questions, skipped_count)) in enumerate(extra_tests.items(), 1):
        source = _summarize_source(extra_sources[name], extra_files[name][1], skipped_count)
        directory = output_directory / EXTRA_TESTS / name
        writer.write_dataset(directory, {"test": questions}, {"test": source}, texts[index], vectors[index])
    for directory in (output_directory / EXTRA_TESTS).glob("*/"):
        if directory.name not in extra_tests:
            shutil.rmtree(directory)
    return writer.write_dataset(output_directory, splits, summaries, texts[0], vectors[0])


@dataclass(frozen=True)
class _DatasetWriter:
    config: DataConfig
    vocabulary: Vocabulary
    study_splits: dict[str, list[Question]]

    def write_dataset(
        self,
        directory: Path,
        splits: dict[str, list[Question]],
        sources: dict[str, SourceSummary],
        text: TokenizedText,
        vectors: np.ndarray,
    ) -> DataSummary:
        """`splits` are the study's own, or an extra test set alone."""
        corpus = self.vocabulary.build_corpus(text, vectors)
        arrays = {name: getattr(corpus, name) for name in CORPUS_ARRAYS} | {"examples": text.examples}
        for name, array in arrays.items():
            with write_atomically(directory / f"{name}.npy") as temporary:
                np.save(temporary, array)
        scored = _collect_scored_text(splits) | {"lexicon": self.vocabulary.model_dump()}
        write_json(directory / "text.json", scored, indent=None)
        before_test = text.examples[: -len(splits["test"])]
        summary = DataSummary(
            fingerprint=hash_data(scored, arrays.values()),
            training_fingerprint=compute_training_fingerprint(corpus, before_test, scored)
            if len(before_test)
            else None,
            synthetic=self.config.synthetic is not None,
            lowercase=self.config.lowercase,
            language=self.config.language,
            sources=sources,
            splits={split: _summarize_split(self.study_splits | splits, split) for split in splits},
            words=len(vectors),
            words_with_vectors=int(vectors.any(1).sum()) * self.config.has_vectors,
        )
        summary.write_file(directory / "summary.json")
        return summary


def _summarize_source(source: Source, sha256: str, skipped_count: int) -> SourceSummary:
    name = source.package or Path(source.location).name
    return SourceSummary(name=name, sha256=sha256, member=source.member, skipped_rows=skipped_count)


def _load_vectors(texts: list[TokenizedText], source: tuple[Path, str | None] | None) -> list[np.ndarray]:
    """Return the vectors of each text's words. `source` is a file and its member, and is read once."""
    words = [word for text in texts for word in text.real_words]
    table = lookup_vectors(words, *source) if source else generate_vectors(words)
    parts = np.split(table, np.cumsum([len(text.real_words) for text in texts[:-1]], dtype=int))
    for text, vectors in zip(texts, parts, strict=True):
        if source:
            _check_coverage(text, vectors, source[0])
    return parts


def _check_coverage(text: TokenizedText, vectors: np.ndarray, path: Path) -> None:
    """Punctuation and numbers do not count, since vectors for any language have them."""
    counts = np.bincount(text.tokens, minlength=len(text.words))[SPECIAL_WORDS:]
    counts *= np.array([any(map(str.isalpha, word)) for word in text.real_words])
    covered_count = counts @ vectors.any(1)
    if covered_count < _MIN_COVERAGE * counts.sum():
        raise UserError(
            f"{path} has a vector for {covered_count / counts.sum():.0%} of the text's words, and at least "
            f"{_MIN_COVERAGE:.0%} need one. Check the study's `language` and `vectors`, or set `vectors: none` to "
            "train them from scratch."
        )


def _collect_scored_text(splits: dict[str, list[Question]]) -> dict[str, Any]:
    """The text of dev and test, and of a sample of train that is a quarter of dev's size."""
    passages: dict[str, int] = {}
    columns, first = {}, 0
    for split, questions in splits.items():
        size = min(len(questions), len(splits["dev"]) // 4 + 1) if split == "train" else len(questions)
        rows = np.sort(np.random.default_rng(0).choice(len(questions), size, replace=False))
        chosen = [questions[row] for row in rows]
        columns[split] = {
            "rows": (rows + first).tolist(),
            "ids": [question.id for question in chosen],
            "questions": [question.text for question in chosen],
            "passages": [passages.setdefault(question.passage, len(passages)) for question in chosen],
            "golds": [question.answers for question in chosen],
        }
        first += len(questions)
    return {"splits": columns, "passages": list(passages)}


def _summarize_split(splits: dict[str, list[Question]], split: str) -> SplitSummary:
    questions = splits[split]
    return SplitSummary(
        **count_questions(questions),
        questions_on_training_passages=count_shared_passage_questions(questions, splits["train"])
        if split != "train"
        else 0,
        questions_on_dev_passages=count_shared_passage_questions(questions, splits["dev"]) if split == "test" else 0,
    )


def format_summary(summary: DataSummary) -> str:
    lines = [f"{summary.words:,} words, {summary.words_with_vectors:,} with vectors"]
    lines += [f"{s.name}: {s.skipped_rows:,} invalid rows skipped" for s in summary.sources.values() if s.skipped_rows]
    for split, counts in summary.splits.items():
        figures = (f"{count:,} {name.replace('_', ' ')}" for name, count in counts if count)
        lines.append(f"{split}: {', '.join(figures)}")
    return "\n".join(lines)
