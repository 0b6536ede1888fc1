"""Calibration by simulation. `python -m tests.analysis.test_statistics` prints the rates."""

import numpy as np
import pytest
from scipy import stats

from qa.analysis.contrasts import make_difference_contrast
from qa.analysis.multiplicity import ContrastFamily
from qa.analysis.statistics import ALPHA, Estimate, VarianceModel
from qa.analysis.verdicts import decide_verdict, measure_contrast

VARIANTS, PASSAGES = 10, 60
# Standard deviations in F1 of a whole score: by seed (per variant), by variant and passage, by run and passage.
NOISE_MODELS = {
    "like SQuAD": (np.full(VARIANTS, 0.35), 0.2, 0.3),
    "seeds only": (np.full(VARIANTS, 1.0), 0, 0.02),
    "questions only": (np.zeros(VARIANTS), 0.5, 0.05),
    "run noise only": (np.zeros(VARIANTS), 0, 0.5),
    "uneven seeds": (np.geomspace(0.5, 2, VARIANTS), 0.2, 0.3),
    "a quiet baseline": (np.r_[0.25, np.ones(VARIANTS - 1)], 0.1, 0.1),
    "three noisy variants": (np.r_[np.full(7, 0.3), 1.5, 1.5, 1.5], 0.2, 0.3),
    "just two variants": (np.array([0.35, 0.7]), 0.2, 0.3),
}


def fit_model(totals, sizes):
    return VarianceModel({str(index): np.asarray(runs) for index, runs in enumerate(totals)}, sizes)


def compare_with_first(model):
    contrasts = [make_difference_contrast(name, "0") for name in list(model.run_means)[1:]]
    return [model.estimate_contrast(dict(c.weights)) for c in contrasts], ContrastFamily(contrasts, {"f1": model})


def simulate_study(random, seeds, noise_model, effect=0.0):
    by_seed, by_passage, by_both = NOISE_MODELS[noise_model]
    variants = len(by_seed)
    sizes = random.integers(3, 16, PASSAGES)
    scale = sizes.sum() / np.sqrt((sizes**2).sum())
    means = (
        random.normal(60, 15, PASSAGES)
        + random.normal(0, by_seed[:, None, None], (variants, seeds, 1))
        + random.normal(0, by_passage * scale, (variants, 1, PASSAGES))
        + random.normal(0, by_both * scale, (variants, seeds, PASSAGES))
    )
    means[1] += effect
    return compare_with_first(fit_model(means * sizes, sizes))


def measure_false_verdict_rate(seeds, noise_model, study_count):
    random, count = np.random.default_rng(0), 0
    for _ in range(study_count):
        estimates, family = simulate_study(random, seeds, noise_model)
        p_value = min(map(Estimate.compute_p_value, estimates))
        count += p_value < ALPHA and p_value < family.alpha  # the first test skips most of the simulations
    return count / study_count


@pytest.mark.parametrize("noise_model", NOISE_MODELS)
@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_false_verdict_rate(seeds, noise_model):
    assert measure_false_verdict_rate(seeds, noise_model, 1000) <= 0.06


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_effect_of_the_minimum_detectable_size_is_found(seeds):
    random = np.random.default_rng(0)
    studies = (simulate_study(random, seeds, "like SQuAD") for _ in range(50))
    size = np.median([estimates[0].compute_minimum_detectable_effect(family.alpha) for estimates, family in studies])
    studies = (simulate_study(random, seeds, "like SQuAD", size) for _ in range(150))
    assert 0.6 < np.mean([measure_contrast(e[0], family, 1)["verdict"] == "better" for e, family in studies]) < 0.92


def test_effect_on_the_margin_is_seldom_called_equivalent():
    random = np.random.default_rng(0)
    studies = (simulate_study(random, 10, "just two variants", 1) for _ in range(500))
    assert np.mean([abs(e[0].value) + e[0].compute_half_width() < 1 for e, _ in studies]) < 0.05


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.1, 0.5, "better"),
        (-3, -0.1, "worse"),
        (-0.9, 0.9, "equivalent"),
        (-0.2, 1.1, "unresolved"),
        (-1.1, 0, "unresolved"),
    ],
)
def test_decide_verdict(low, high, expected):
    assert decide_verdict(low, high, 1) == expected


def test_identical_seeds_give_the_paired_t_test():
    a, b = np.random.default_rng(0).normal(size=(2, 30))
    (estimate,), _ = compare_with_first(fit_model([[b] * 3, [a] * 3], np.ones(30)))
    expected = stats.ttest_rel(a, b)
    assert estimate.value + estimate.compute_half_width() == pytest.approx(expected.confidence_interval().high)
    assert estimate.compute_p_value() == pytest.approx(expected.pvalue)


def test_one_passage_and_equal_variances_give_nearly_dunnetts_test():
    noise = np.random.default_rng(0).normal(size=10)
    groups = np.array([noise + shift for shift in (0, 0.3, 0.6, 0.9, 1.2)])
    estimates, family = compare_with_first(fit_model(groups[..., None], np.ones(1)))
    rows, expected = (
        [measure_contrast(e, family, 1) for e in estimates],
        stats.dunnett(*groups[1:], control=groups[0], rng=0),
    )
    assert [row["adjusted_p_value"] for row in rows] == pytest.approx(expected.pvalue, rel=0.12)
    assert [row["high"] for row in rows] == pytest.approx(expected.confidence_interval().high, rel=0.02)
    assert all((row["adjusted_p_value"] < ALPHA) == (row["low"] > 0) for row in rows)


@pytest.mark.parametrize(("by_seed", "by_passage"), [(0.35, 3), (1, 0.5), (0, 3)])
def test_interval_of_one_run_covers_the_true_score(by_seed, by_passage):
    random, sizes, covered = np.random.default_rng(0), np.full(PASSAGES, 5), []
    for _ in range(1000):
        totals = sizes * (70 + random.normal(0, by_seed, (9, 3, 1)) + random.normal(0, by_passage, PASSAGES))
        estimate = fit_model([totals[0, :1], *totals[1:]], sizes).estimate_contrast({"0": 1})
        covered.append(abs(estimate.value - 70) < estimate.compute_half_width())
    assert np.mean(covered) >= 0.93 and (by_seed or np.mean(covered) < 0.97)


def test_required_seed_count_is_the_smallest_with_enough_power():
    estimate, alpha = Estimate(1.0, 3, 1 / 3, 4, 0.01, 499), ALPHA / 9
    seeds = estimate.compute_required_seed_count(alpha, 1)
    sizes = [estimate.compute_minimum_detectable_effect(alpha, count) for count in (seeds, seeds - 1)]
    assert sizes[0] < 1 <= sizes[1] and estimate.compute_required_seed_count(alpha, 0.3) is None


if __name__ == "__main__":
    for name in NOISE_MODELS:
        rates = (f"{measure_false_verdict_rate(seeds, name, 2000):.1%}" for seeds in (3, 5, 10))
        print(f"| {name} | {' | '.join(rates)} |", flush=True)
