"""Dose-response and interaction plots of the crossed grid."""

import math
import textwrap
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qa.analysis.results import Results
from qa.report.style import BLUE, GREEN, GREY, ORANGE, create_figure

_PANELS_ACROSS = 3
_LOG_SCALE_RATIO = 10  # of an axis's largest level to its smallest


def draw_responses(results: Results, study: str) -> Figure:
    panels = results.get_table("responses", study).groupby(["base", "axis", "by_axis"], sort=False, dropna=False)
    row_count = math.ceil(len(panels) / _PANELS_ACROSS)
    figure = create_figure(2.9 * row_count + 0.4, 0.7, 0.7, 0.55)
    figure.subplots_adjust(wspace=0.3, hspace=0.45)
    for index, ((base, axis, _), points) in enumerate(panels, 1):
        axes = figure.add_subplot(row_count, min(len(panels), _PANELS_ACROSS), index)
        axes.set(title=textwrap.fill(results.grid.get_title(str(base)), 40), xlabel=axis, ylabel="test F1")
        _draw_panel(axes, points)
    return figure


def _draw_panel(axes: Axes, points: pd.DataFrame) -> None:
    is_numeric = points["value"].notna().all()
    points = points.assign(x=points["value"].astype(float) if is_numeric else points["level"].factorize()[0])
    styles = zip(cycle((BLUE, ORANGE, GREEN, GREY)), cycle("osD^v"), strict=False)
    for (level, line), (colour, marker) in zip(
        points.groupby("by_level", sort=False, dropna=False), styles, strict=False
    ):
        line = line.sort_values("x")
        half_widths = np.nan_to_num((line["high"] - line["f1"]).to_numpy(float))
        axes.errorbar(line["x"], line["f1"], half_widths, color=colour, marker=marker, capsize=3, label=str(level))
    if is_numeric and 0 < _LOG_SCALE_RATIO * points["x"].min() <= points["x"].max():
        axes.set_xscale("log")
        axes.minorticks_off()
    ticks = points.drop_duplicates("x")
    axes.set_xticks(ticks["x"], ticks["level"])
    axes.grid(alpha=0.25)
    if points["by_axis"].notna().any():
        axes.legend(title=points["by_axis"].iloc[0])
