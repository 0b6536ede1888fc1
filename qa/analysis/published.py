"""Our scores beside published ones."""

from typing import Any

import numpy as np
import pandas as pd

from qa.analysis.measures import fit_measure
from qa.analysis.statistics import MIN_SEEDS
from qa.analysis.study import StudyRuns
from qa.analysis.verdicts import LEAKED_TEST, SYNTHETIC, TOO_FEW_SEEDS
from qa.config.grid import Published

OTHER_QUESTIONS = "none: another test file"
_COLUMNS = ["variant", "system", "published_f1", "f1", "untuned_f1", "low", "high", "verdict", "differs", "measure"]


def build_published_table(study: StudyRuns) -> pd.DataFrame:
    entries = [entry for entry in study.grid.published if entry.variant in study.by_variant]
    rows = [_build_row(study.select_test(entry.test_set), entry) for entry in entries if entry.test_set in study.splits]
    return pd.DataFrame(rows, columns=[*_COLUMNS, "test_set"])


def _build_row(study: StudyRuns, entry: Published) -> dict[str, Any]:
    runs, summary = study.by_variant[entry.variant], study.data.summary
    row = entry.model_dump() | {"published_f1": entry.f1, "test_set": entry.test_set}
    for column, measure in (("f1", entry.measure), ("untuned_f1", "untuned_f1")):
        row[column] = np.mean([run.summaries["test"][measure] for run in runs])
    if summary.synthetic:
        return row | {"verdict": SYNTHETIC}
    if study.has_leaked_test:
        return row | {"verdict": LEAKED_TEST}
    test_source = summary.sources.get("test")
    if entry.test_file and entry.test_file != (test_source and test_source.sha256):
        return row | {"verdict": OTHER_QUESTIONS}
    if len(study.grid.seeds) < MIN_SEEDS or not study.compared:
        return row | {"verdict": TOO_FEW_SEEDS}

    level = fit_measure(study, entry.measure, study.by_variant).estimate_contrast({entry.variant: 1})
    low, high = level.compute_interval()
    verdict = "beats" if low > entry.f1 else "below" if high < entry.f1 else "unresolved"
    return row | {"low": low, "high": high, "verdict": verdict}
