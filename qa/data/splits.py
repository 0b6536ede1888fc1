"""Holding articles out of one split to make another, and finding what given splits share."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from qa.config.data import DataConfig, HeldOut
from qa.data.questions import Labels, Question, format_row_errors, read_valid_questions
from qa.errors import UserError
from qa.files import hash_json

_MIN_ARTICLES = 3  # a file with fewer, such as an export under one title, is split by passage


@lru_cache(maxsize=64)  # a passage's questions mostly come together
def normalize_passage(passage: str) -> str:
    """The same for copies that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", passage).casefold().split())


def hold_out_articles(splits: dict[str, list[Question]], rules: dict[str, HeldOut]) -> dict[str, list[Question]]:
    """The splits with the new ones. A number or a share of articles is chosen by a hash of their titles."""
    splits, groups = dict(splits), {}
    for name, rule in sorted(rules.items(), reverse=True):  # test first: dev may come out of it
        source, key = splits[rule.taken_from], f"params.yaml: data.{name}"
        if rule.taken_from not in groups:  # shares are of the whole file
            get_group = _group_articles(source, by_title=not isinstance(rule.articles, float))
            groups[rule.taken_from] = get_group, len(set(map(get_group, source)))
        get_group, total = groups[rule.taken_from]
        present = set(map(get_group, source))
        if isinstance(rule.articles, list):
            if missing := set(rule.articles) - {question.article for question in source}:
                raise UserError(f"{key}: `{rule.taken_from}` has no article {', '.join(sorted(missing))}. Correct it.")
            taken = {get_group(question) for question in source if question.article in rule.articles}
        else:
            count = rule.articles if isinstance(rule.articles, int) else max(1, round(rule.articles * total))
            taken = set(sorted(present, key=hash_json)[:count])
        if taken == present:
            raise UserError(f"{key}: that would leave none of `{rule.taken_from}`'s {total} articles. Take fewer.")
        splits[name] = [question for question in source if get_group(question) in taken]
        splits[rule.taken_from] = [question for question in source if get_group(question) not in taken]
    return splits


def _group_articles(questions: list[Question], by_title: bool) -> Callable[[Question], str]:
    """Return each question's group: its article, with any other that shares a passage or a normalized title."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and `qa check` does not need it

    articles = DisjointSet(question.article for question in questions)
    first_articles: dict[str, str] = {}  # by passage or title
    for question in questions:
        for text in (question.passage, question.article):
            articles.merge(first_articles.setdefault(normalize_passage(text), question.article), question.article)
    if by_title or articles.n_subsets >= _MIN_ARTICLES:
        names = {article: name for subset in articles.subsets() for name in [min(subset)] for article in subset}
        return lambda question: names[question.article]
    return lambda question: normalize_passage(question.passage)


def count_shared_passage_questions(questions: list[Question], others: list[Question]) -> int:
    """How many of `questions` are on a passage that `others` have too."""
    passages = {normalize_passage(question.passage) for question in others}
    return sum(normalize_passage(question.passage) in passages for question in questions)


def _read_source(path: Path, config: DataConfig, labels: Labels) -> tuple[list[Question], list[str]]:
    questions, errors = read_valid_questions(path, labels)
    if errors and not (config.skip_invalid_rows and questions):
        hint = "Correct the file, or set `skip_invalid_rows: true` in the study's `data`."
        raise UserError(f"{format_row_errors(errors)}\n{hint}")
    return questions, errors


def load_extra_test(path: Path, config: DataConfig) -> tuple[list[Question], int]:
    """Return its questions and the number of invalid rows skipped. Its answers need no offsets."""
    questions, errors = _read_source(path, config, "texts")
    return questions, len(errors)


def load_splits(paths: dict[str, Path], config: DataConfig) -> tuple[dict[str, list[Question]], Counter[str]]:
    """Return the splits that the files in `paths` give, and the number of invalid rows skipped in each file."""
    given, skipped_counts = {}, Counter[str]()
    for role, path in paths.items():
        given[role], errors = _read_source(path, config, "spans")
        skipped_counts[role] = len(errors) - sum(not question.is_trainable for question in given[role])
    rules = {split: rule for split, rule in config.held_out.items() if config.get_source_role(split) in given}
    splits = hold_out_articles(given, rules)
    if "train" in splits:
        trainable = [question for question in splits["train"] if question.is_trainable]
        if not trainable:
            raise UserError(f"{paths['train']} has no valid question to train on. `qa check` lists its errors.")
        skipped_counts["train"] += len(splits["train"]) - len(trainable)
        splits["train"] = trainable
    return splits, skipped_counts
