"""How a table's columns are formatted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from qa.report.blocks import Table

Row = Mapping[Any, Any]
MISSING = "–"


@dataclass(frozen=True)
class Column:
    format_cell: Callable[[Row], str]
    is_numeric: bool = False
    get_rank: Callable[[Row], float] | None = None  # the cells with the highest rank are bold


def format_number(value: Any, spec: str = ".2f") -> str:
    return MISSING if pd.isna(value) else format(value, spec.replace("+", "+z")).replace("-", "−")


def make_text_column(key: str) -> Column:
    return Column(lambda row: MISSING if pd.isna(row[key]) else str(row[key]))


def make_number_column(key: str, spec: str = ".2f") -> Column:
    return Column(lambda row: format_number(row[key], spec), True)


def make_score_column(key: str, spec: str = ".2f", higher_is_better: bool = True) -> Column:
    """With the standard deviation over seeds where the row has one, and with the best score in bold."""

    def format_cell(row: Row) -> str:
        deviation = row.get(f"{key}_sd")
        return format_number(row[key], spec) + ("" if pd.isna(deviation) else f" ± {format_number(deviation, spec)}")

    return Column(format_cell, True, lambda row: float(format(row[key], spec)) * (1 if higher_is_better else -1))


def make_interval_column(low: str, high: str, spec: str = "+.2f") -> Column:
    def format_cell(row: Row) -> str:
        return MISSING if pd.isna(row[low]) else f"{format_number(row[low], spec)} to {format_number(row[high], spec)}"

    return Column(format_cell, True)


def make_p_value_column(key: str) -> Column:
    return Column(
        lambda row: "<0.001" if not pd.isna(row[key]) and row[key] < 0.001 else format_number(row[key], ".3f"), True
    )


def build_table(name: str, caption: str, rows: Sequence[Row], columns: Mapping[str, Column]) -> Table:
    bold_cells = set()
    for index, column in enumerate(columns.values()):
        if column.get_rank and len(rows) > 1:
            ranks = pd.Series(
                [column.get_rank(row) if column.format_cell(row) != MISSING else None for row in rows], dtype=float
            )
            bold_cells |= {(row, index) for row in ranks.index[ranks == ranks.max()]}
    cells = [[column.format_cell(row) for column in columns.values()] for row in rows]
    return Table(name, caption, list(columns), cells, [c.is_numeric for c in columns.values()], frozenset(bold_cells))
