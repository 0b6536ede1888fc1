"""How far final scores may move. Another processor rounds differently, which at worst acts like other seeds."""

import numpy as np
from scipy.special import stdtrit

FALSE_ALARMS = 0.005  # for the whole gate, if a study's variants are equally noisy
MIN_TOLERANCE = 1.0  # F1
ASSUMED_DEVIATION = 1.0  # F1, for a study in which no variant has two seeds
_SATURATED_F1 = 99  # a variant at the ceiling has no room to vary, and would shrink the pooled variance


def compute_score_tolerances(baseline: dict[str, list[float]], checks: int) -> dict[str, float]:
    """`baseline` has each seed's score for the variants of one study. The gate makes `checks` comparisons in all.

    A few seeds can agree by chance, so a variant's variance counts as at least the study's pooled one. A variant with
    one seed takes the pooled one.
    """
    variances = {name: np.var(scores, ddof=1) for name, scores in baseline.items() if len(scores) > 1}
    unsaturated = [variance for name, variance in variances.items() if np.mean(baseline[name]) < _SATURATED_F1]
    pooled = np.mean(unsaturated) if unsaturated else ASSUMED_DEVIATION**2
    degrees_of_freedom = sum(len(scores) - 1 for scores in baseline.values()) or np.inf
    critical = -stdtrit(degrees_of_freedom, FALSE_ALARMS / (2 * checks))
    return {
        name: max(MIN_TOLERANCE, float(critical * np.sqrt(2 * max(variances.get(name, 0), pooled) / len(scores))))
        for name, scores in baseline.items()
    }
