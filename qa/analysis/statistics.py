"""Estimates of a weighted sum of variants' scores, over both seeds and the sampling of passages.

Seeds and passages are crossed random effects: every run answers the same questions. The variance of an estimate has
two parts (docs/statistics.md derives them):

    seeds     Σ_v w_v² s_v² / S_v, where s_v² is the larger of the variant's own and the pooled seed variance
    passages  the cluster-robust variance of the paired, seed-averaged contrast, less the run-by-passage
              noise that the first part already holds
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit, zeta  # scipy.stats takes a second to import

ALPHA = 0.05
POWER = 0.8
MIN_SEEDS = 3
MAX_SEEDS = 10_000


@dataclass(frozen=True)
class Estimate:
    """An `alpha` is the two-sided level of this one contrast, after any correction for multiplicity."""

    value: float
    seed_count: int  # the fewest among its variants
    seed_variance: float
    seed_degrees_of_freedom: float
    passage_variance: float
    passage_degrees_of_freedom: float

    def _compute_uncertainty(self, seed_count: int | None = None) -> tuple[float, float]:
        """Return the standard error and Satterthwaite's degrees of freedom, optionally for another `seed_count`."""
        variance, degrees = self.seed_variance, self.seed_degrees_of_freedom
        if seed_count:
            variance *= self.seed_count / seed_count
            degrees *= (seed_count - 1) / (self.seed_count - 1)
        total = variance + self.passage_variance
        spread = variance**2 / degrees + self.passage_variance**2 / self.passage_degrees_of_freedom
        return total**0.5, total**2 / spread if spread else np.inf

    def compute_half_width(self, alpha: float = ALPHA, seed_count: int | None = None) -> float:
        standard_error, degrees = self._compute_uncertainty(seed_count)
        return float(-stdtrit(degrees, alpha / 2) * standard_error)

    def compute_interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        half_width = self.compute_half_width(alpha)
        return self.value - half_width, self.value + half_width

    def compute_p_value(self) -> float:
        standard_error, degrees = self._compute_uncertainty()
        if not standard_error:
            return float(self.value == 0)
        return float(2 * stdtr(degrees, -abs(self.value) / standard_error))

    def compute_minimum_detectable_effect(self, alpha: float, seed_count: int | None = None) -> float:
        """The smallest true effect that would get a verdict about POWER of the time."""
        standard_error, degrees = self._compute_uncertainty(seed_count)
        return self.compute_half_width(alpha, seed_count) + float(stdtrit(degrees, POWER) * standard_error)

    def compute_required_seed_count(self, alpha: float, effect: float) -> int | None:
        """How many seeds would detect `effect`, if more than now. None if no number would."""
        counts = range(self.seed_count + 1, MAX_SEEDS + 1)
        first = bisect_left(counts, True, key=lambda n: self.compute_minimum_detectable_effect(alpha, n) < abs(effect))
        return counts[first] if first < len(counts) else None


class VarianceModel:
    """`totals` has, by variant, each run's sums of scores [seeds, passages] over the passages' `sizes` questions.

    A variant with one seed takes the pooled seed variance, which is zero if no variant has two. With a single passage,
    only seed noise is counted.
    """

    def __init__(self, totals: Mapping[str, np.ndarray], sizes: np.ndarray) -> None:
        shares = sizes / sizes.sum()
        self.run_means = {name: runs.sum(1) / sizes.sum() for name, runs in totals.items()}
        # Bell and McCaffrey's scaling: a run's squared residuals sum to the cluster-robust variance of its mean.
        scale = sizes.sum() * np.sqrt(1 - shares * (len(sizes) > 1))
        residuals = {name: (runs - self.run_means[name][:, None] * sizes) / scale for name, runs in totals.items()}
        self._mean_residuals = {name: runs.mean(0) for name, runs in residuals.items()}
        self._passage_degrees = max(float((shares**2).sum() ** 2 / (shares**4).sum()) - 1, 1)

        replicated = [name for name, runs in totals.items() if len(runs) > 1]
        self._run_noise = {name: float(residuals[name].var(0, ddof=1).sum()) for name in replicated}
        variances = np.array([self.run_means[name].var(ddof=1) for name in replicated])
        degrees = np.array([len(totals[name]) - 1 for name in replicated])
        self._total_degrees = float(degrees.sum())
        self.pooled_variance = float(variances @ degrees / self._total_degrees) if replicated else 0.0
        self._prior_degrees = _estimate_prior_degrees(variances, degrees)
        # A few seeds can land close together by chance, so neither a variant's own variance nor the pooled one alone
        # keeps the error rate when some variants are noisier than others.
        self._variances = {
            name: max(float(variance), self.pooled_variance, self._run_noise[name])
            for name, variance in zip(replicated, variances, strict=True)
        }

    def get_seed_variance(self, variant: str) -> float:
        """Of one run's score."""
        return self._variances.get(variant, self.pooled_variance)

    def estimate_contrast(self, weights: Mapping[str, float]) -> Estimate:
        names = sorted(weights)  # so that sums round alike whatever the order of `weights`
        factors = np.array([weights[name] for name in names])
        counts = np.array([len(self.run_means[name]) for name in names])
        terms = factors**2 / counts * [self.get_seed_variance(name) for name in names]
        seed_degrees = np.inf
        if terms.any():
            degrees = np.maximum(counts - 1, 1) + self._prior_degrees
            seed_degrees = min(terms.sum() ** 2 / (terms**2 / degrees).sum(), self._total_degrees)
        paired_variance = ((factors @ [self._mean_residuals[name] for name in names]) ** 2).sum()
        counted_noise = factors**2 / counts @ [self._run_noise.get(name, 0) for name in names]
        return Estimate(
            value=float(factors @ [self.run_means[name].mean() for name in names]),
            seed_count=int(counts.min()),
            seed_variance=float(terms.sum()),
            seed_degrees_of_freedom=float(seed_degrees),
            passage_variance=max(float(paired_variance - counted_noise), 0.0),
            passage_degrees_of_freedom=self._passage_degrees,
        )


def _estimate_prior_degrees(variances: np.ndarray, degrees: np.ndarray) -> float:
    """Return the degrees of freedom that a variant gains from the others: limma's d₀ (Smyth 2004), by moments.

    It is large where the variances differ no more than sampling explains, and is capped at the study's total.
    """
    if len(variances) < 2 or not variances.any():
        return 0.0
    logarithms = np.log(np.maximum(variances, 1e-5 * variances.mean()))
    excess = logarithms.var(ddof=1) - zeta(2, degrees / 2).mean()  # ζ(2, x) is the trigamma function
    candidates = np.geomspace(degrees.sum(), 0.01, 200)
    return float(np.interp(excess, zeta(2, candidates / 2), candidates))


def sum_by_passage(
    scores: Mapping[str, np.ndarray], passages: Sequence[Any]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """From `scores` [seeds, questions] to the arguments of `VarianceModel`. A question with a NaN is excluded."""
    is_scored = ~np.isnan(np.concatenate(list(scores.values()))).any(0)
    numbers: dict[Any, int] = {}
    indices = [numbers.setdefault(passage, len(numbers)) for passage in compress(passages, is_scored)]
    totals = {name: np.array([np.bincount(indices, run[is_scored]) for run in runs]) for name, runs in scores.items()}
    return totals, np.bincount(indices)
