"""Scores, effects and verdicts on each of a study's test sets."""

import pandas as pd

from qa.analysis.effects import build_effect_tables
from qa.analysis.study import StudyRuns
from qa.analysis.verdicts import MEASUREMENT_KEYS

_SCORE_COLUMNS = ["test_set", "variant", "f1", "f1_sd", "em"]
_EFFECT_COLUMNS = ["test_set", "variant", "parent", "base", "term", *MEASUREMENT_KEYS]


def build_test_set_tables(study: StudyRuns) -> dict[str, pd.DataFrame]:
    """Each test set's contrasts are a family of their own, so adding a set changes no verdict on another."""
    scores, effects = [], []
    for name in ["test", *study.extra_tests] if study.extra_tests else []:
        for variant, runs in study.by_variant.items():
            f1, em = (pd.Series([run.summaries[name][key] for run in runs]) for key in ("f1", "em"))
            scores.append([name, variant, f1.mean(), f1.std(), em.mean()])
        tables = build_effect_tables(study.select_test(name))
        effects += [
            row | {"test_set": name} for key in ("effects", "crossed") for row in tables[key].to_dict("records")
        ]
    return {
        "test_set_scores": pd.DataFrame(scores, columns=_SCORE_COLUMNS),
        "test_set_effects": pd.DataFrame(effects, columns=_EFFECT_COLUMNS),
    }
