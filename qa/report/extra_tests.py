"""Tables with a study's test sets side by side."""

from collections.abc import Iterator

import pandas as pd

from qa.analysis.results import Results
from qa.report.blocks import Table
from qa.report.columns import (
    Column,
    build_table,
    make_interval_column,
    make_number_column,
    make_score_column,
    make_text_column,
)

_SCORES_CAPTION = (
    "F1 on each test set: mean ± standard deviation over seeds. Each run has the same weights and the same threshold "
    "from dev on all of them."
)
_EFFECTS_CAPTION = (
    "Each change's effect on F1 on each test set, with its simultaneous CI. Each set is corrected for multiplicity on "
    "its own. Two different verdicts do not show that the effect differs between the sets."
)


def build_test_set_tables(results: Results, study: str) -> Iterator[Table]:
    scores, effects = (results.get_table(name, study) for name in ("test_set_scores", "test_set_effects"))
    names, title, get_title = list(dict.fromkeys(scores["test_set"])), results.get_title(study), results.grid.get_title
    if len(scores):
        columns = {"variant": make_text_column("label")} | {f"{n} F1": make_score_column(f"{n} f1") for n in names}
        rows = _join_test_sets(scores, scores["variant"])
        rows = [row | {"label": get_title(row["label"])} for row in rows]
        yield build_table(f"{study}-test-set-scores", f"{title}. {_SCORES_CAPTION}", rows, columns)
    if len(effects):
        columns = {"change": make_text_column("label")}
        for name in names:
            columns |= _make_effect_columns(name)
        labels = [
            get_title(row["variant"]) if pd.isna(row["term"]) else f"{row['term']} on {get_title(row['base'])}"
            for row in effects.to_dict("records")
        ]
        rows = _join_test_sets(effects, labels)
        yield build_table(f"{study}-test-set-effects", f"{title}. {_EFFECTS_CAPTION}", rows, columns)


def _make_effect_columns(name: str) -> dict[str, Column]:
    return {
        f"{name} Δ F1": make_number_column(f"{name} difference", "+.1f"),
        f"{name} CI": make_interval_column(f"{name} low", f"{name} high", "+.1f"),
        f"{name} verdict": make_text_column(f"{name} verdict"),
    }


def _join_test_sets(frame: pd.DataFrame, labels: "pd.Series[str] | list[str]") -> list[dict[str, str]]:
    """Every test set has the same rows in the same order. Return one row for each, with keys such as `test f1`."""
    groups = frame.assign(label=labels).groupby("test_set", sort=False)
    parts = [rows.reset_index(drop=True).add_prefix(f"{name} ") for name, rows in groups]
    joined = pd.concat(parts, axis=1).rename(columns={"test label": "label"})
    return [{str(key): value for key, value in row.items()} for row in joined.to_dict("records")]
