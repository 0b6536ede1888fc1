"""Test scores by kind of question."""

import re
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from qa.analysis.study import StudyRuns
from qa.scoring.scored import F1

_QUESTION_WORDS = ["what", "who", "when", "where", "which", "why", "how", "other"]
_QUESTION_WORD = re.compile(r"\b(what|who(?=m?\b|se\b)|when|where|which|why|how)(?:m|se)?\b")


def find_question_word(question: str) -> str:
    match = _QUESTION_WORD.search(question.lower())
    return match[1] if match else "other"


def _group_questions(study: StudyRuns) -> dict[str, Any]:
    split, data = study.splits["test"], study.data
    quartiles = np.unique(np.quantile(data.passage_tokens, [0.25, 0.5, 0.75]).astype(int))
    lengths = [
        f"up to {quartiles[0]}",
        *(f"{a + 1}–{b}" for a, b in pairwise(quartiles)),
    ]
    return {
        "question word": pd.Categorical(list(map(find_question_word, split.questions)), _QUESTION_WORDS),
        "answer tokens": pd.cut(
            data.answer_tokens, [-1, 0, 1, 2, 4, 9, np.inf], labels=["none", "1", "2", "3–4", "5–9", "10+"]
        ),
        "passage tokens": pd.cut(
            data.passage_tokens, [0, *quartiles, np.inf], labels=[*lengths, f"{quartiles[-1] + 1}+"]
        ),
        "answer words": pd.Categorical.from_codes(
            np.where(split.answerable, np.sign(data.unknown_words), -1), pd.Index(["known", "unknown"])
        ),
    }


def build_breakdown_table(study: StudyRuns) -> pd.DataFrame:
    scores = {v: np.mean([run.test.scores[:, F1] for run in runs], 0) for v, runs in study.by_variant.items()}
    rows = [
        {
            "by": by,
            "group": group,
            "questions": int(chosen.sum()),
            "variant": variant,
            "f1": f1[chosen].mean(),
        }
        for by, groups in _group_questions(study).items()
        for group in groups.categories
        if (chosen := np.asarray(groups == group)).any()
        for variant, f1 in scores.items()
    ]
    return pd.DataFrame(rows)
