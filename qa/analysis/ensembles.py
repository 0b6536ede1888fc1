"""Test scores under the other ways to decode a run, and of the ensemble of a variant's seeds."""

import numpy as np
import pandas as pd

from qa.analysis.study import Run, StudyRuns
from qa.analysis.thresholds import score_model
from qa.scoring.ensemble import ensemble_predictions
from qa.scoring.scored import F1, ScoredPredictions


def build_decoding_table(study: StudyRuns) -> pd.DataFrame:
    """Each decoding has its own dev threshold. An ensemble's members bring theirs, as in `qa predict`."""

    def compute_run_f1(run: Run, decoding: str) -> float:
        scored = run.scored
        if decoding != run.test.decoding:
            predictions = {split: part.predictions for split, part in scored.items()}
            scored = score_model(predictions, study.splits, run.record.config, study.grid.evaluation, decoding)
        return float(scored["test"].scores[:, F1].mean())

    def compute_ensemble_f1(runs: list[Run]) -> float:
        together = ensemble_predictions([run.test.predictions.apply_threshold(run.test.threshold) for run in runs])
        return float(ScoredPredictions(study.splits["test"], together, "joint", 0).scores[:, F1].mean())

    rows = []
    for variant, runs in study.by_variant.items():
        row = {f"{way}_f1": np.mean([compute_run_f1(run, way) for run in runs]) for way in ("joint", "independent")}
        rows.append({"variant": variant, **row, "ensemble_f1": compute_ensemble_f1(runs) if len(runs) > 1 else np.nan})
    return pd.DataFrame(rows)
