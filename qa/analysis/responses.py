"""Test F1 along each axis of the crossed grid, and along each pair of axes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any

import pandas as pd

from qa.analysis.measures import fit_measure
from qa.analysis.statistics import MIN_SEEDS, VarianceModel
from qa.analysis.study import StudyRuns
from qa.config.expansion import format_level
from qa.config.grid import Cell

_COLUMNS = ["base", "axis", "level", "value", "by_axis", "by_level", "f1", "low", "high"]


def build_response_table(study: StudyRuns) -> pd.DataFrame:
    """Means are over the other axes. Intervals cover seed noise alone, since all cells share their passages."""
    rows = []
    for base, cells in study.grid.group_cells(study.name).items():
        model, axes = fit_measure(study, "f1", study.compared), list(cells[0].levels)
        for selection in [*((axis,) for axis in axes), *combinations(axes, 2)]:
            ordered = sorted(selection, key=lambda axis: not all(_is_number(cell.levels[axis]) for cell in cells))
            rows += [{"base": base} | row for row in _average_cells(cells, ordered, model)]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _is_number(level: Any) -> bool:
    return isinstance(level, int | float) and not isinstance(level, bool)


def _average_cells(cells: list[Cell], axes: list[str], model: VarianceModel) -> Iterator[dict[str, Any]]:
    groups: dict[tuple[Any, ...], list[str]] = {}
    for cell in cells:
        groups.setdefault(tuple(cell.levels[axis] for axis in axes), []).append(cell.variant)
    for (level, *other), variants in groups.items():
        estimate = replace(model.estimate_contrast(dict.fromkeys(variants, 1 / len(variants))), passage_variance=0)
        row = {"axis": axes[0], "level": format_level(level), "value": level if _is_number(level) else None}
        row |= {"by_axis": axes[1], "by_level": format_level(other[0])} if other else {}
        if estimate.seed_count >= MIN_SEEDS:
            row["low"], row["high"] = estimate.compute_interval()
        yield row | {"f1": estimate.value}
