"""Named lists of values that the drift gate compares. None stands for a value that is not compared."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

TOLERANCE = 1e-3
Reading = float | str | None
Readings = dict[str, list[Reading]]


def round_readings(readings: Mapping[str, Iterable[Any]]) -> Readings:
    return {
        name: [round(float(value), 5) if isinstance(value, Real) else value for value in values]
        for name, values in readings.items()
    }


def is_same_reading(expected: Reading, actual: Reading, tolerance: float = TOLERANCE) -> bool:
    if expected is None or actual is None:
        return True
    if isinstance(expected, str) or isinstance(actual, str):
        return expected == actual
    return abs(expected - actual) <= tolerance


def find_moved_reading(expected: list[Reading], actual: list[Reading]) -> tuple[Reading, Reading] | None:
    """Return the first pair of values that differ."""
    if len(expected) != len(actual):
        return f"{len(expected)} values", f"{len(actual)} values"
    return next((pair for pair in zip(expected, actual, strict=True) if not is_same_reading(*pair)), None)


def mask_unstable_readings(readings: Readings, perturbed: Readings) -> Readings:
    return {
        name: [
            a if is_same_reading(a, b, TOLERANCE / 2) else None for a, b in zip(values, perturbed[name], strict=True)
        ]
        for name, values in readings.items()
    }
