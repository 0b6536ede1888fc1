"""Each study's figures."""

import math
import textwrap
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from qa.analysis.results import Results
from qa.report.forest import draw_forest
from qa.report.responses import draw_responses
from qa.report.style import BLUE, GREY, ORANGE, WIDTH, create_figure, measure_text_width

_PANELS_ACROSS = 5
_TITLE_CHARACTERS = 24  # on a line of a panel's title


def draw_figure(results: Results, name: str) -> Figure:
    """`name` is a figure of `document`."""
    if name == "effects":
        return draw_forest(results)
    kind = next(kind for kind in _PER_STUDY if name.endswith(f"-{kind}"))
    study = name.removesuffix(f"-{kind}")
    figure = _PER_STUDY[kind](results, study)
    figure.text(0.01, 1 - 0.1 / figure.get_figheight(), results.get_title(study), va="top", weight="bold")
    return figure


def _create_panels(
    results: Results, variants: list[str], x_label: str, y_label: str, one_x: bool = True
) -> tuple[Figure, dict[str, Axes]]:
    across = min(len(variants), _PANELS_ACROSS if len(variants) > 8 else 4)
    down = math.ceil(len(variants) / across)
    titles = [textwrap.fill(results.grid.get_title(variant), _TITLE_CHARACTERS) for variant in variants]
    headroom = 0.2 + 0.16 * max(title.count("\n") + 1 for title in titles) + 0.2 * (not one_x)
    figure = create_figure(down * (1.5 + headroom) + 0.9, 0.7, 0.3 + headroom, 0.6)
    figure.subplots_adjust(wspace=0.12, hspace=headroom / 1.5)
    grid = figure.subplots(down, across, sharex=one_x, sharey=True, squeeze=False).ravel()
    for number, axes in enumerate(grid):
        axes.set_visible(number < len(variants))
        axes.tick_params(labelbottom=not one_x or number + across >= len(variants))
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
        axes.grid(alpha=0.25)
    figure.supxlabel(x_label, fontsize=9)
    figure.supylabel(y_label, fontsize=9, x=0.01)
    return figure, dict(zip(variants, grid, strict=False))


def _add_legend(figure: Figure) -> None:
    entries = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    named = {str(label): line for label, line in entries.items() if not str(label).startswith("_")}
    figure.legend(list(named.values()), list(named), loc="upper right", ncols=len(named), borderaxespad=0.2)


def _make_curve_plotter(x: str, x_label: str, measure: str, y_label: str) -> Callable[[Results, str], Figure]:
    def draw_curves(results: Results, study: str) -> Figure:
        columns = [x, f"dev_{measure}", f"train_{measure}"]
        points = results.get_table("curves", study)
        points = points.assign(dev_f1=points["dev_best_f1"])  # tuned, as in the tables
        floors = results.get_table("variants", study).set_index("variant")["always_abstain_dev_f1"].dropna()
        by_variant = points.assign(seconds=points["seconds"].where(points["timed"])).groupby("variant", sort=False)
        curves = {str(v): runs.groupby("step")[columns].agg(["mean", "min", "max"]) for v, runs in by_variant}
        # A standalone variant's budget may dwarf the others', so it gets an axis of its own.
        compared = [variant for variant in curves if not results.grid.variants[variant].standalone]
        figure, panels = _create_panels(results, list(curves), x_label, y_label, one_x=False)
        for variant in compared[1:]:
            panels[variant].sharex(panels[compared[0]])
        for variant, axes in panels.items():
            curve, entry = curves[variant], results.grid.variants[variant]
            for split, colour, line in (("dev", BLUE, "-"), ("train", ORANGE, "--")):
                band = curve[f"{split}_{measure}"]
                axes.fill_between(curve[x, "mean"], band["min"], band["max"], color=colour, alpha=0.2, linewidth=0)
                marker = "o" if len(curve) == 1 else ""
                axes.plot(curve[x, "mean"], band["mean"], line + marker, color=colour, label=split)
            if (parent := entry.parent or entry.base) in curves:
                theirs = curves[parent]
                axes.plot(
                    theirs[x, "mean"],
                    theirs[f"dev_{measure}", "mean"],
                    ":",
                    color="black",
                    label="parent's dev",
                )
            if measure == "f1" and variant in floors:
                axes.axhline(floors[variant], color=GREY, linestyle="-.", linewidth=0.9, label="always abstain, dev")
            if x == "examples":
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        _add_legend(figure)
        return figure

    return draw_curves


def _draw_thresholds(results: Results, study: str) -> Figure:
    curves, chosen = (
        results.get_table("thresholds", study),
        results.get_table("variants", study).set_index("variant")["threshold"],
    )
    figure, panels = _create_panels(
        results, list(curves["variant"].unique()), "threshold on log P(no answer) − log P(best span)", "F1"
    )
    for variant, axes in panels.items():
        curve = curves[curves["variant"] == variant]
        axes.plot(curve["threshold"], curve["dev_f1"], color=BLUE, label="dev")
        axes.plot(curve["threshold"], curve["test_f1"], "--", color=ORANGE, label="test")
        axes.axvline(chosen[variant], color="black", linestyle=":", label="chosen, mean over seeds")
    _add_legend(figure)
    return figure


def _draw_breakdowns(results: Results, study: str) -> Figure:
    frame = results.get_table("breakdowns", study)
    labels = frame["by"] + ": " + frame["group"] + frame["questions"].map(" ({:,})".format)
    table: pd.DataFrame = frame.assign(label=labels).pivot_table("f1", "label", "variant", sort=False)
    f1 = table.to_numpy()
    distance = f1 - f1[:, :1]
    reach = max(np.abs(distance).max(), 1)
    titles = list(map(results.grid.get_title, table.columns))
    bottom = 0.3 + 0.6 * max(map(measure_text_width, titles))
    figure = create_figure(0.22 * len(table) + bottom + 0.4, 2.6, 0.4, bottom, max(WIDTH, 4 + 0.45 * f1.shape[1]))
    axes = figure.subplots()
    mesh = axes.pcolormesh(distance, cmap="RdBu", vmin=-1.6 * reach, vmax=1.6 * reach)
    colour_bar = figure.colorbar(mesh, fraction=0.1, pad=0.02, aspect=30, label=f"Δ F1 from {titles[0]}")
    colour_bar.ax.set_ylim(-reach, reach)
    for (y, x), value in np.ndenumerate(f1):
        axes.text(x + 0.5, y + 0.55, f"{value:.1f}", ha="center", va="center", fontsize=8)
    for y in frame.drop_duplicates(["by", "group"]).groupby("by", sort=False).size().cumsum()[:-1]:
        axes.axhline(y, color="black", linewidth=0.8)
    axes.set_xticks(np.arange(f1.shape[1]) + 0.5, titles, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(table)) + 0.5, table.index)
    axes.invert_yaxis()
    return figure


def _draw_lengths(results: Results, study: str) -> Figure:
    kinds = results.get_table("lengths", study).groupby("kind", sort=False)
    figure = create_figure(2.4, 0.7, 0.45, 0.55)
    figure.subplots_adjust(wspace=0.3)
    for axes, (kind, bins) in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        axes.bar(bins["from"] - 0.5, bins["count"], bins["width"], align="edge", color=BLUE)
        axes.set_xlabel(str(kind))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    figure.axes[0].set_ylabel("count")
    return figure


_PER_STUDY = {
    "f1-curves": _make_curve_plotter("examples", "examples seen", "f1", "F1"),
    "loss-curves": _make_curve_plotter("examples", "examples seen", "loss", "loss"),
    "time-curves": _make_curve_plotter("seconds", "seconds of training", "f1", "F1"),
    "responses": draw_responses,
    "thresholds": _draw_thresholds,
    "breakdowns": _draw_breakdowns,
    "lengths": _draw_lengths,
}
