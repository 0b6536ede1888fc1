"""The smallest effect that a study's seeds can detect, and the seeds that a target effect needs."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import ndtr

from qa.analysis.contrasts import collect_contrasts
from qa.analysis.multiplicity import ContrastFamily
from qa.analysis.passage_scores import PASSAGE_SCORES, PassageScores
from qa.analysis.statistics import MIN_SEEDS, POWER, VarianceModel
from qa.config.grid import Grid
from qa.paths import ProjectPaths

# Without earlier runs: the figures of SQuAD 2.0 in the published study, in F1.
ASSUMED_SEED_DEVIATION, ASSUMED_PASSAGE_ERROR = 0.6, 0.2
MAX_PLANNED_SEEDS = 100
_SIMULATED_CONTRASTS = 400
_MAX_PAIRS = 50


@dataclass(frozen=True)
class StudyPower:
    study: str
    comparison_count: int
    seed_deviation: float  # of one run's test F1
    passage_error: float  # the standard error of a paired difference from the sampling of passages
    source: str  # of those two
    detectable_effect: float | None  # None with too few seeds for a verdict
    required_seeds: int | None  # for the target effect; None without one, or if MAX_PLANNED_SEEDS would not do


def compute_study_power(
    paths: ProjectPaths, grid: Grid, study: str, target_effect: float | None, seed_deviation: float | None
) -> StudyPower | None:
    """For the difference between two variants. Return None if the study compares nothing."""
    family = ContrastFamily(collect_contrasts(grid.get_declared_grid(), study), {})
    variant_count = sum(not grid.variants[name].standalone for name in grid.list_variants(study))
    if not family.contrasts or variant_count < 2:
        return None
    deviation, passage_error, source = _estimate_noise(paths, study)
    if seed_deviation:
        deviation, source = seed_deviation, "--seed-sd"

    def compute_effect(seed_count: int) -> float:
        return simulate_detectable_effect(seed_count, variant_count, deviation, passage_error, family.alpha)

    effect = compute_effect(len(grid.seeds)) if len(grid.seeds) >= MIN_SEEDS else None
    required_seeds, counts = None, range(MIN_SEEDS, MAX_PLANNED_SEEDS + 1)
    if target_effect and compute_effect(counts[-1]) <= target_effect:
        required_seeds = counts[bisect_left(counts, True, key=lambda count: compute_effect(count) <= target_effect)]
    return StudyPower(study, len(family.contrasts), deviation, passage_error, source, effect, required_seeds)


def simulate_detectable_effect(
    seed_count: int, variant_count: int, seed_deviation: float, passage_error: float, alpha: float
) -> float:
    """Return the effect that the report's own test detects in POWER of simulated studies.

    A formula would overstate the power, since that test takes the larger of two variance estimates.
    """
    random, half_widths, pair_count = np.random.default_rng(0), [], variant_count // 2
    for _ in range(-(-_SIMULATED_CONTRASTS // pair_count)):
        scores = random.normal(0, seed_deviation, (variant_count, seed_count, 1))
        model = VarianceModel({str(index): runs for index, runs in enumerate(scores)}, np.ones(1))
        for pair in range(pair_count):
            estimate = model.estimate_contrast({str(2 * pair): 1, str(2 * pair + 1): -1})
            estimate = replace(estimate, passage_variance=passage_error**2, passage_degrees_of_freedom=np.inf)
            half_widths.append(estimate.compute_half_width(alpha))
    # A normal mean is independent of the sample variance, so the estimate's own error needs no simulation.
    widths, error = np.array(half_widths), (2 * seed_deviation**2 / seed_count + passage_error**2) ** 0.5
    effects = np.linspace(0, widths.max() + error, 1000)
    return float(np.interp(POWER, ndtr((effects[:, None] - widths) / error).mean(1), effects))


def _estimate_noise(paths: ProjectPaths, study: str) -> tuple[float, float, str]:
    path = paths.report / PASSAGE_SCORES
    if path.exists() and (scores := PassageScores.read_file(path).studies.get(study)):
        test = scores.splits["test"]
        totals = {name: np.array(runs, float) for name, runs in test.totals.items() if len(runs) > 1}
        if totals and (model := VarianceModel(totals, np.array(test.sizes))).pooled_variance:
            pairs = list(combinations(totals, 2))[:_MAX_PAIRS]
            variances = [model.estimate_contrast({a: 1, b: -1}).passage_variance for a, b in pairs]
            passage_error = float(np.median(variances)) ** 0.5 if pairs else ASSUMED_PASSAGE_ERROR
            return model.pooled_variance**0.5, passage_error, str(path)
    return ASSUMED_SEED_DEVIATION, ASSUMED_PASSAGE_ERROR, "assumed, as on SQuAD 2.0"
