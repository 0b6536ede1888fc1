"""What a contrast can be measured in: a metric on test, or a summary of the dev curve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qa.analysis.statistics import VarianceModel, sum_by_passage
from qa.analysis.study import Run, StudyRuns
from qa.errors import UserError
from qa.runs.record import CurvePoint
from qa.scoring.metric import get_metric


@dataclass(frozen=True)
class CurveMeasure:
    label: str
    compute: Callable[[Sequence[CurvePoint]], float]
    is_percentage: bool = False


def _average_first_half(curve: Sequence[CurvePoint], name: str) -> float:
    return float(np.mean([point.get_dev_score(name) for point in curve[: -(-len(curve) // 2)]]))


CURVE_MEASURES = {
    "early_f1": CurveMeasure("early dev F1", lambda curve: _average_first_half(curve, "best_f1"), is_percentage=True),
    "early_loss": CurveMeasure("early dev loss", lambda curve: _average_first_half(curve, "loss")),
    "loss": CurveMeasure("final dev loss", lambda curve: curve[-1].dev_loss),  # the last point, so dev selects nothing
}


def get_measure_label(measure: str) -> str:
    return CURVE_MEASURES[measure].label if measure in CURVE_MEASURES else f"test {get_metric(measure).label}"


def is_percentage(measure: str) -> bool:
    return (CURVE_MEASURES[measure] if measure in CURVE_MEASURES else get_metric(measure)).is_percentage


def fit_measure(study: StudyRuns, measure: str, variants: Mapping[str, list[Run]]) -> VarianceModel:
    if measure in CURVE_MEASURES:  # a curve keeps no per-question scores, so it is one cluster
        compute = CURVE_MEASURES[measure].compute
        totals = {name: np.array([[compute(run.record.curve)] for run in runs]) for name, runs in variants.items()}
        return VarianceModel(totals, np.ones(1))
    metric = get_metric(measure)
    scores = {name: np.array([metric.score_questions(r.test) for r in runs], float) for name, runs in variants.items()}
    if np.isnan(np.concatenate(list(scores.values()))).any(0).all():
        raise UserError(f"params.yaml: claims: `measure: {measure}` is undefined on the test split of {study.name}.")
    return VarianceModel(*sum_by_passage(scores, study.data.passages))
