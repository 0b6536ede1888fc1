"""Learning curves, and the sample efficiency of each run.

The examples needed to reach a target count dev F1 at dev's best threshold: the untuned score mostly shows when a model
stops abstaining.
"""

import numpy as np
import pandas as pd

from qa.analysis.measures import CURVE_MEASURES
from qa.analysis.study import StudyRuns
from qa.runs.record import CurvePoint

_DEFAULT_TARGET = 0.95  # of the baseline's best


def count_examples_to_target(curve: list[CurvePoint], target: float) -> float:
    """Interpolated between evaluations. NaN if it never does."""
    for before, point in zip([curve[0], *curve], curve, strict=False):
        if point.dev_best_f1 >= target:
            return float(np.interp(target, [before.dev_best_f1, point.dev_best_f1], [before.examples, point.examples]))
    return np.nan


def build_curve_tables(study: StudyRuns) -> dict[str, pd.DataFrame]:
    curves = pd.DataFrame(
        run.key | point.model_dump() | {"timed": run.machine == study.timed_on[run.variant]}
        for run in study.runs
        for point in run.record.curve
    )
    baseline = study.by_variant.get(study.grid.studies[study.name].baseline, study.runs)
    best = np.mean([max(point.dev_best_f1 for point in run.record.curve) for run in baseline])
    target = study.grid.evaluation.target_f1 or round(_DEFAULT_TARGET * best, 1)
    rows = []
    for variant, runs in study.by_variant.items():
        needed = pd.Series([count_examples_to_target(run.record.curve, target) for run in runs])
        row = {
            "target_f1": target,
            "examples": needed.mean(),
            "seeds_reaching": needed.count(),
            "seeds": len(runs),
        }
        means = {name: np.mean([m.compute(run.record.curve) for run in runs]) for name, m in CURVE_MEASURES.items()}
        rows.append({"variant": variant} | row | means)
    return {"curves": curves, "sample_efficiency": pd.DataFrame(rows)}
