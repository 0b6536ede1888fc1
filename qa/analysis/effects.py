"""Verdicts on a study's contrasts, corrected together for their number."""

from typing import Any

import pandas as pd

from qa.analysis.claims import CLAIM_COLUMNS, judge_claim
from qa.analysis.contrasts import collect_contrasts, list_claim_contrasts, list_crossed_contrasts, list_parent_contrasts
from qa.analysis.measures import fit_measure
from qa.analysis.multiplicity import ContrastFamily
from qa.analysis.statistics import MIN_SEEDS, Estimate
from qa.analysis.study import StudyRuns
from qa.analysis.verdicts import LEAKED_TEST, MEASUREMENT_KEYS, TOO_FEW_SEEDS, measure_contrast

_COLUMNS = [*MEASUREMENT_KEYS, "detectable", "seeds_to_settle", "comparisons"]


def build_effect_tables(study: StudyRuns) -> dict[str, pd.DataFrame]:
    grid, contrasts = study.grid, collect_contrasts(study.grid, study.name)
    models = {measure: fit_measure(study, measure, study.compared) for measure in {c.measure for c in contrasts}}
    family = ContrastFamily(collect_contrasts(grid.get_declared_grid(), study.name), models)
    measured = {c: _build_row(study, models[c.measure].estimate_contrast(dict(c.weights)), family) for c in contrasts}

    parents = list_parent_contrasts(grid, study.name)
    effects = [{"variant": v, "parent": grid.variants[v].parent} | measured[c] for v, c in parents.items()]
    terms = [{"base": base, "term": term} | measured[c] for base, term, c in list_crossed_contrasts(grid, study.name)]
    claims = [
        judge_claim(study, claim, [measured[contrast] for contrast in own])
        for claim, own in list_claim_contrasts(grid, study.name)
    ]
    return {
        "effects": pd.DataFrame(effects, columns=["variant", "parent", *_COLUMNS]),
        "crossed": pd.DataFrame(terms, columns=["base", "term", *_COLUMNS]),
        "claims": pd.DataFrame(claims, columns=CLAIM_COLUMNS),
    }


def _build_row(study: StudyRuns, estimate: Estimate, family: ContrastFamily) -> dict[str, Any]:
    row: dict[str, Any] = {"difference": estimate.value, "comparisons": len(family.contrasts)}
    if study.has_leaked_test or estimate.seed_count < MIN_SEEDS:
        return row | {"verdict": LEAKED_TEST if study.has_leaked_test else TOO_FEW_SEEDS}
    row |= measure_contrast(estimate, family, study.margin)
    if row["verdict"] == "unresolved":
        row["detectable"] = estimate.compute_minimum_detectable_effect(family.alpha)
        row["seeds_to_settle"] = estimate.compute_required_seed_count(family.alpha, estimate.value)
    return row
