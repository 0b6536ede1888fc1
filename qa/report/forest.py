"""The forest plot: each effect with its intervals, its seeds, and the size that was claimed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from qa.analysis.results import Results
from qa.report.style import BLUE, GREEN, GREY, ORANGE, create_figure, measure_text_width

_VERDICTS = {"better": (BLUE, "^"), "worse": (ORANGE, "v"), "equivalent": (GREEN, "s")}
_SEED_STYLE: dict[str, Any] = {"marker": "o", "markersize": 2.6, "color": "black", "alpha": 0.65, "linestyle": ""}
_CLAIM_STYLE: dict[str, Any] = {"marker": "x", "markersize": 6, "color": "#CC2288", "linestyle": "", "mew": 1.5}
_MARGIN_COLOUR = "#EEEEEE"
_ROW_INCHES, _PLOT_INCHES, _VERDICT_INCHES = 0.21, 3.1, 0.85


@dataclass(frozen=True)
class _Row:
    label: str
    measurement: dict[Any, Any]
    seed_differences: list[float]  # each run's F1, less the parent's mean
    claimed_sizes: list[float]


def _collect_rows(results: Results, study: str) -> list[_Row]:
    runs, claims, rows = results.get_table("runs", study), results.get_table("claims", study), []
    f1 = {variant: group["f1"] for variant, group in runs[runs["split"] == "test"].groupby("variant")}
    claims = claims[(claims["measure"] == "f1") & claims["rival"].isna() & claims["size"].notna()]
    for row in results.get_table("effects", study).to_dict("records"):
        own = claims[(claims["variant"] == row["variant"]) & (claims["than"] == row["parent"])]
        sizes = [] if results.studies[study].data.synthetic else own["size"].tolist()
        differences = f1[row["variant"]] - f1[row["parent"]].mean()
        rows.append(_Row(results.grid.get_title(row["variant"]), row, differences.tolist(), sizes))
    for row in results.get_table("crossed", study).to_dict("records"):
        rows.append(_Row(f"{row['term']} on {results.grid.get_title(row['base'])}", row, [], []))
    return rows


def draw_forest(results: Results) -> Figure:
    panels = {study: rows for study in results.grid.studies if (rows := _collect_rows(results, study))}
    heights = [_ROW_INCHES * (len(rows) + 0.3) for rows in panels.values()]
    left = 0.2 + max(measure_text_width(row.label) for rows in panels.values() for row in rows)
    width = max(left + _PLOT_INCHES + _VERDICT_INCHES, 6.0)
    figure = create_figure(sum(heights) + 0.55 * len(panels) + 0.4, left, 0.25, 0.7, width)
    figure.subplots_adjust(right=1 - _VERDICT_INCHES / width, hspace=0.55 / float(np.mean(heights)))
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (study, rows) in zip(grid, panels.items(), strict=True):
        margin = results.grid.studies[study].margin
        axes.axvspan(-margin, margin, color=_MARGIN_COLOUR, linewidth=0)
        axes.axvline(0, color="black", linewidth=0.8)
        for y, row in enumerate(rows):
            _draw_row(axes, y, row)
        axes.set_yticks(range(len(rows)), [row.label for row in rows])
        axes.set_ylim(len(rows) - 0.35, -0.65)
        figure.text(0.01, axes.get_position().y1, results.get_title(study), va="bottom", weight="bold")
    grid[-1].set_xlabel("Δ test F1 from the parent variant", labelpad=2)
    entries = {
        "95% CI": Line2D([], [], color=GREY, linewidth=3),
        "simultaneous CI": Line2D([], [], color=GREY, linewidth=1),
        "seed": Line2D([], [], **_SEED_STYLE),
        "claimed": Line2D([], [], **_CLAIM_STYLE),
        "equivalence margin": Line2D([], [], color=_MARGIN_COLOUR, linewidth=8),
    }
    if not any(row.claimed_sizes for rows in panels.values() for row in rows):
        del entries["claimed"]
    figure.legend(
        entries.values(), entries, loc="lower center", ncols=5, borderaxespad=0, columnspacing=1, handlelength=1.3
    )
    return figure


def _draw_row(axes: Axes, y: int, row: _Row) -> None:
    values = row.measurement
    colour, marker = _VERDICTS.get(values["verdict"], (GREY, "D"))
    for keys, width in ((("low", "high"), 1), (("ci_low", "ci_high"), 3)):
        if not pd.isna(values["low"]):
            axes.plot([values[key] for key in keys], [y, y], color=colour, linewidth=width, solid_capstyle="butt")
    axes.plot(values["difference"], y, marker, color=colour, markersize=5.5)
    axes.plot(row.seed_differences, [y + 0.3] * len(row.seed_differences), **_SEED_STYLE)
    axes.plot(row.claimed_sizes, [y] * len(row.claimed_sizes), **_CLAIM_STYLE)
    verdict = "no verdict" if values["verdict"].startswith("none") else values["verdict"]
    axes.text(1.02, y, verdict, transform=axes.get_yaxis_transform(), va="center", color=colour)
