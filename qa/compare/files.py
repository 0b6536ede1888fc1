"""Comparing two systems by their prediction files. It needs neither a project nor torch."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qa.analysis.contrasts import make_difference_contrast
from qa.analysis.multiplicity import ContrastFamily
from qa.analysis.statistics import VarianceModel, sum_by_passage
from qa.analysis.verdicts import measure_contrast
from qa.errors import UserError
from qa.scoring.files import infer_language, read_gold_questions, score_prediction_file
from qa.scoring.scored import F1

_MIN_PASSAGES = 2


def expand_paths(argument: str) -> list[Path]:
    """`argument` is a file, a directory of files, a glob pattern, or several of these joined by commas."""
    if (path := Path(argument)).exists():
        paths = sorted(p for p in path.iterdir() if p.is_file() and p.name[0] != ".") if path.is_dir() else [path]
    elif "," in argument:
        paths = [path for part in argument.split(",") if part.strip() for path in expand_paths(part.strip())]
    else:
        paths = sorted(map(Path, glob.glob(str(path.expanduser()))))  # noqa: PTH207
    if not paths:
        raise UserError(f"There is no prediction file at {argument}.")
    return paths


def compare_files(gold: Path, sides: Sequence[Sequence[Path]], language: str | None, margin: float) -> dict[str, Any]:
    """Return the difference in F1 of the second of `sides` from the first."""
    for paths in sides:
        if len({path.resolve() for path in paths}) < len(paths):
            raise UserError("One side lists a file twice, which would hide its seed noise. Give one file per seed.")
    questions = read_gold_questions(gold)
    ids, golds = [q.id for q in questions], [q.answers or () for q in questions]
    language = language or infer_language(gold, questions)
    scores = {
        side: np.array([score_prediction_file(path, ids, golds, language)[:, F1] for path in paths])
        for side, paths in zip("ab", sides, strict=True)
    }
    totals, sizes = sum_by_passage(scores, [question.passage for question in questions])
    if len(sizes) < _MIN_PASSAGES:
        raise UserError(f"{gold} has one passage. An interval over the sampling of passages needs at least two.")
    model, contrast = VarianceModel(totals, sizes), make_difference_contrast("b", "a")
    result = measure_contrast(model.estimate_contrast(dict(contrast.weights)), ContrastFamily([contrast], {}), margin)
    return {key: result[key] for key in ("difference", "low", "high", "p_value", "verdict")} | {
        **{f"f1_{side}": float(runs.mean()) for side, runs in scores.items()},
        **{f"files_{side}": len(runs) for side, runs in scores.items()},
        "questions": len(questions),
        "passages": len(sizes),
        "margin": margin,
        "covers_seed_noise": min(map(len, sides)) > 1,
        "note": _describe_coverage(*map(len, sides)),
    }


def _describe_coverage(count_a: int, count_b: int) -> str:
    if max(count_a, count_b) == 1:
        return "Seed noise is not covered: with one file a side, the interval covers only the sampling of passages."
    if min(count_a, count_b) == 1:
        return "Seed noise is not measured for the side with one file, and is assumed to equal the other side's."
    return "The interval covers seed noise and the sampling of passages."
