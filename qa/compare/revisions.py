"""Comparing two git revisions or DVC experiments, variant by variant."""

import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from qa.analysis.contrasts import make_difference_contrast
from qa.analysis.multiplicity import ContrastFamily
from qa.analysis.passage_scores import PASSAGE_SCORES, PassageScores, SplitScores
from qa.analysis.statistics import MIN_SEEDS, VarianceModel
from qa.analysis.verdicts import LEAKED_TEST, TOO_FEW_SEEDS, measure_contrast
from qa.errors import UserError
from qa.paths import PARAMS, ProjectPaths

WORKSPACE = "workspace"
IDENTICAL, OTHER_QUESTIONS = "identical", "none: other questions"


def compare_revisions(before: str, after: str, margin: float | None) -> list[dict[str, Any]]:
    """Return a row for each split and each variant that both revisions have."""
    old, new, rows = _load_scores(before), _load_scores(after), []
    for name, study in new.studies.items():
        for split, scores in study.splits.items() if name in old.studies else ():
            if split not in old.studies[name].splits:
                continue
            key = {"study": name, "split": split, "synthetic": study.synthetic}
            rows += [
                key | row for row in _compare_split(old.studies[name].splits[split], scores, margin or study.margin)
            ]
    if not rows:
        raise UserError(f"{before} and {after} have no variant in common.")
    return rows


def _compare_split(before: SplitScores, after: SplitScores, margin: float) -> Iterator[dict[str, Any]]:
    variants = [name for name in after.totals if name in before.totals]
    if before.questions != after.questions:
        yield from ({"variant": name, "verdict": OTHER_QUESTIONS} for name in variants)
        return
    # A run that both revisions have is one observation, so such a variant is counted once and is not tested.
    changed = [name for name in variants if not _has_same_runs(before.totals[name], after.totals[name])]
    totals = {f"b {name}": np.array(runs, float) for name, runs in after.totals.items()}
    totals |= {f"a {name}": np.array(before.totals[name], float) for name in changed}
    model = VarianceModel(totals, np.array(after.sizes))
    contrasts = {name: make_difference_contrast(f"b {name}", f"a {name}") for name in changed}
    family = ContrastFamily(contrasts.values(), {"f1": model})
    for name in variants:
        f1_a, f1_b = (float(np.sum(side.totals[name], 1).mean() / sum(side.sizes)) for side in (before, after))
        row: dict[str, Any] = {"variant": name, "f1_a": f1_a, "f1_b": f1_b, "difference": f1_b - f1_a}
        if name not in changed:
            yield row | {"verdict": IDENTICAL}
        elif before.overlaps_training or after.overlaps_training:
            yield row | {"verdict": LEAKED_TEST}
        elif (estimate := model.estimate_contrast(dict(contrasts[name].weights))).seed_count < MIN_SEEDS:
            yield row | {"verdict": TOO_FEW_SEEDS}
        else:
            yield row | measure_contrast(estimate, family, margin)


def _has_same_runs(before: list[list[int]], after: list[list[int]]) -> bool:
    """Also where one side only adds seeds."""
    return all(run in after for run in before) or all(run in before for run in after)


def _load_scores(revision: str) -> PassageScores:
    commit = None if revision == WORKSPACE else _resolve_commit(revision)

    def read_file(path: Path) -> bytes:
        content = _run_git("show", f"{commit}:./{path.as_posix()}") if commit else path.exists() and path.read_bytes()
        if not content:
            raise UserError(f"{revision} has no {path}. Run `dvc repro` in the project, and commit that file.")
        return content

    path = ProjectPaths(YAML(typ="safe").load(read_file(PARAMS))["profile"]).report / PASSAGE_SCORES
    return PassageScores.parse_content(read_file(path), f"{revision}:{path}")


def _resolve_commit(revision: str) -> str:
    if commit := _run_git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"):
        return commit.decode().strip()
    references = map(
        str.split, _run_git("for-each-ref", "--format=%(objectname) %(refname)", "refs/exps").decode().splitlines()
    )
    commits = {commit for commit, name in references if name.endswith(f"/{revision}")}
    if len(commits) > 1:
        raise UserError(
            f"{len(commits)} experiments are called {revision}. Give the hash that `dvc exp list -A` shows."
        )
    if not commits:
        raise UserError(
            f"`{revision}` is not a git revision, a DVC experiment or `{WORKSPACE}`. "
            "To compare prediction files, give three arguments: GOLD A B."
        )
    return commits.pop()


def _run_git(*arguments: str) -> bytes:
    """Return the output, which is empty on failure."""
    return subprocess.run(["git", *arguments], capture_output=True).stdout
