"""From an estimate to its intervals, p-values and verdict."""

from typing import Any

from qa.analysis.multiplicity import ContrastFamily
from qa.analysis.statistics import Estimate

TOO_FEW_SEEDS, SYNTHETIC, NOT_RUN = "none: too few seeds", "none: synthetic data", "not run"
LEAKED_TEST = "none: test overlaps training"
MEASUREMENT_KEYS = ["difference", "low", "high", "verdict", "ci_low", "ci_high", "p_value", "adjusted_p_value"]


def measure_contrast(estimate: Estimate, family: ContrastFamily, margin: float) -> dict[str, Any]:
    """`low` and `high` hold for the whole `family` at once, and give the verdict. `ci_low` and `ci_high` hold alone."""
    p_value, (low, high) = estimate.compute_p_value(), estimate.compute_interval(family.alpha)
    values = [estimate.value, low, high, decide_verdict(low, high, margin), *estimate.compute_interval()]
    return dict(zip(MEASUREMENT_KEYS, [*values, p_value, family.adjust_p_value(p_value)], strict=True))


def decide_verdict(low: float, high: float, margin: float) -> str:
    """An effect that excludes zero is reported as such, even inside the equivalence `margin`."""
    if low > 0 or high < 0:
        return "better" if low > 0 else "worse"
    return "equivalent" if -margin < low and high < margin else "unresolved"
