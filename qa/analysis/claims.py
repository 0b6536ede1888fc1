"""Whether the measurements support a claim."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from qa.analysis.measures import is_percentage
from qa.analysis.study import StudyRuns
from qa.analysis.verdicts import MEASUREMENT_KEYS, NOT_RUN, SYNTHETIC, decide_verdict
from qa.config.grid import Claim

CLAIM_COLUMNS = ["text", "variant", "than", "measure", "expect", "size", *MEASUREMENT_KEYS, "size_in_interval", "rival"]
_SEVERITY = ["contradicted", "equivalent", "unresolved", "supported"]  # of a claim with several contrasts


def judge_claim(study: StudyRuns, claim: Claim, measurements: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """With `exceeds` there is one of `measurements` for each rival, and the row shows the least favourable."""
    if not measurements:
        return claim.model_dump() | {"verdict": NOT_RUN}
    margin = claim.margin or (study.margin if is_percentage(claim.measure) else 0)
    rows = []
    for rival, measurement in zip_longest(claim.exceeds, measurements):
        row: dict[str, Any] = claim.model_dump() | measurement | {"rival": rival}
        if study.data.summary.synthetic:
            row["verdict"] = SYNTHETIC
        elif "low" in row:
            row["verdict"] = decide_claim(claim, row["low"], row["high"], margin)
            row["size_in_interval"] = None if claim.size is None else row["low"] <= claim.size <= row["high"]
        rows.append(row)
    sign = -1 if claim.expect == "lower" else 1
    return min(
        rows, key=lambda r: (r["verdict"] in _SEVERITY and _SEVERITY.index(r["verdict"]), sign * r["difference"])
    )


def decide_claim(claim: Claim, low: float, high: float, margin: float) -> str:
    if claim.test_size and claim.size is not None and not low <= claim.size <= high:
        return "contradicted"
    if claim.expect in ("lower", "not_lower"):
        low, high = -high, -low
    if claim.expect in ("higher", "lower"):
        verdict = decide_verdict(low, high, margin)
        return {"better": "supported", "worse": "contradicted"}.get(verdict, verdict)
    if claim.expect == "equivalent":
        is_supported, is_contradicted = -margin < low and high < margin, low > margin or high < -margin
    else:
        is_supported, is_contradicted = high < margin, low > 0
    return "contradicted" if is_contradicted else "supported" if is_supported else "unresolved"
