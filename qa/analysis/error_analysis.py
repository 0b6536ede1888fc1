"""Errors by kind, and what the no-answer threshold does to them."""

import numpy as np
import pandas as pd

from qa.analysis.study import StudyRuns
from qa.data.prepared import Split
from qa.scoring.scored import EM, F1, ScoredPredictions

KINDS = ["correct", "boundary", "wrong span", "missed answer", "false answer", "end before start"]
_THRESHOLDS = 41


def locate_gold_spans(split: Split, anchors: list[int]) -> list[list[tuple[int, int]]]:
    """Each distinct reference's characters: its occurrence nearest to the first reference's offset."""
    spans = []
    for passage, golds, anchor in zip(split.passages, split.golds, anchors, strict=True):
        nearest = []
        for gold in dict.fromkeys(golds):
            offsets = [p for p in (passage.find(gold, anchor), passage.rfind(gold, 0, anchor + len(gold))) if p >= 0]
            offset = min(offsets, key=lambda p: abs(p - anchor), default=anchor)
            nearest.append((offset, offset + len(gold)))
        spans.append(nearest)
    return spans


def classify_errors(scored: ScoredPredictions, golds: list[list[tuple[int, int]]]) -> np.ndarray:
    """Each question's index into KINDS. A boundary error overlaps a reference without matching one."""
    spans = scored.spans
    owners = np.repeat(np.arange(len(golds)), list(map(len, golds)))
    references = np.array([span for own in golds for span in own]).reshape(-1, 2)
    overlaps = (spans[owners, 0] < references[:, 1]) & (references[:, 0] < spans[owners, 1])
    rules = {
        "correct": scored.scores[:, EM] > 0,
        "false answer": ~scored.split.answerable,
        "missed answer": scored.abstains,
        "end before start": spans[:, 1] == 0,
        "boundary": np.bincount(owners, overlaps, len(golds)) > 0,
    }
    return np.select(list(rules.values()), list(map(KINDS.index, rules)), KINDS.index("wrong span"))


def build_error_table(study: StudyRuns, golds: list[list[tuple[int, int]]]) -> pd.DataFrame:
    """Percent of the test questions, averaged over seeds."""
    rows = []
    for variant, runs in study.by_variant.items():
        kinds = np.concatenate([classify_errors(run.test, golds) for run in runs])
        shares = 100 * np.bincount(kinds, minlength=len(KINDS)) / len(kinds)
        rows.append({"variant": variant} | dict(zip(KINDS, shares, strict=True)))
    return pd.DataFrame(rows)


def build_threshold_table(study: StudyRuns) -> pd.DataFrame:
    """F1 on both splits against the threshold, averaged over seeds, for the variants that can abstain."""
    able = {v: runs for v, runs in study.by_variant.items() if runs[0].record.config.model.null_token}
    rows = []
    if able:
        margins = np.concatenate([run.scored["dev"].predictions.margins for runs in able.values() for run in runs])
        low, high = np.quantile(margins, [0.02, 0.98])
        for threshold in np.linspace(min(low, -1), max(high, 1), _THRESHOLDS).tolist():
            for variant, runs in able.items():
                f1 = {
                    f"{s}_f1": np.mean([r.scored[s].score_at_threshold(threshold)[:, F1].mean() for r in runs])
                    for s in study.splits
                }
                rows.append({"variant": variant, "threshold": threshold} | f1)
    return pd.DataFrame(rows, columns=["variant", "threshold", "dev_f1", "test_f1"])
