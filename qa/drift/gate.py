"""Comparing a snapshot with the baseline, and saying what moved and why."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from statistics import fmean
from typing import Any

from qa.config.resolve import Plan
from qa.drift.readings import TOLERANCE, Readings, find_moved_reading
from qa.drift.snapshot import Snapshot, take_snapshot
from qa.drift.tolerances import compute_score_tolerances
from qa.errors import UserError
from qa.files import write_text
from qa.paths import ProjectPaths
from qa.report.blocks import Table
from qa.report.formats import escape_markdown, render_markdown_table

_JSON_LIST = re.compile(r"\[\n.*?\n *\]", re.DOTALL)
Move = list[str]  # a row of the table
_MAX_LISTED_READINGS = 4  # for each source, since one fault moves many
_OLD_BASELINE = (
    "agree with the baseline. It has no reference study, so splits, analysis and tables were not checked. "
    "Run `qa drift --accept` to add one."
)
_HEADER = ["what", "check", "baseline", "now", "moved by", "allowed"]


def accept_baseline(plan: Plan) -> str:
    now, faults = take_snapshot(plan, is_baseline=True)
    if faults:
        raise UserError(f"{' is '.join(faults[0])}, so this is no baseline. Run `dvc repro` first.")
    path = ProjectPaths(plan.grid.profile).baseline
    text = json.dumps(now.model_dump(mode="json", by_alias=True), indent=1)
    write_text(path, _JSON_LIST.sub(lambda match: re.sub(r"\n *", " ", match[0]), text) + "\n")  # a line for each list
    return f"Wrote {path}. Commit it."


def check_drift(plan: Plan) -> tuple[bool, str]:
    """Whether the results agree with the baseline, and the Markdown that says so."""
    profile, path = plan.grid.profile, ProjectPaths(plan.grid.profile).baseline
    if not path.exists():
        raise UserError(f"There is no baseline at {path}. Make one with `qa drift --accept`.")
    before = Snapshot.read_file(path)
    now, faults = take_snapshot(plan)
    moves = [[what, "run", "", state, "", ""] for what, state in faults] + list(compare_snapshots(before, now))
    reasons = list(list_changed_inputs(before, now))
    synthetic = any(data and data.synthetic for data in plan.data.values())
    title = escape_markdown(f"the {profile} profile{' (synthetic data)' * synthetic}")
    if not (moves or reasons):
        scope = "and the reference study agree with the baseline." if before.reference_study else _OLD_BASELINE
        return True, f"### No drift in {title}\n\nAll {len(now.variants)} variants {scope}"
    parts = [f"### Drift in {title}"]
    parts.append(
        "\n".join(f"- {escape_markdown(reason)}" for reason in reasons)
        or "The parameters and the data are the baseline's."
    )
    if moves:
        parts.append(render_markdown_table(Table("drift", "", _HEADER, moves, [False, False, True, True, True, True])))
    steps = "Run `dvc repro`. Then, if" if faults else "If"
    return False, "\n\n".join(
        [*parts, f"{steps} the change is meant, run `qa drift --accept` and commit the baseline."]
    )


def compare_snapshots(before: Snapshot, now: Snapshot) -> Iterator[Move]:
    old_runs, new_runs = ([f"{n}-{seed}" for n, v in s.variants.items() for seed in v.seeds] for s in (before, now))
    yield from ([run, "run", "present", "missing", "", ""] for run in old_runs if run not in new_runs)
    yield from ([run, "run", "absent", "extra", "", ""] for run in new_runs if run not in old_runs)

    pairs = {name: (before.variants[name], v) for name, v in now.variants.items() if name in before.variants}
    for name, (old, new) in pairs.items():
        yield from compare_readings(f"{name} probe", old.trace, new.trace)
    yield from compare_readings("reference study", before.reference_study, now.reference_study)

    for name, tolerance in compute_baseline_tolerances(before).items():
        if name in pairs and pairs[name][0].test_f1.keys() == pairs[name][1].test_f1.keys():  # or its runs are listed
            expected, actual = (fmean(side.test_f1.values()) for side in pairs[name])
            if abs(actual - expected) > tolerance:
                yield [
                    name,
                    "test F1",
                    f"{expected:.2f}",
                    f"{actual:.2f}",
                    f"{actual - expected:+.2f}",
                    f"{tolerance:.2f}",
                ]


def compute_baseline_tolerances(baseline: Snapshot) -> dict[str, float]:
    """Return each variant's tolerance, which depends on `baseline` alone."""
    tolerances: dict[str, float] = {}
    for study in baseline.studies:
        scores = {n: list(v.test_f1.values()) for n, v in baseline.variants.items() if v.config.study == study}
        tolerances |= compute_score_tolerances(scores, checks=len(baseline.variants))
    return tolerances


def compare_readings(source: str, before: Readings, now: Readings) -> Iterator[Move]:
    """Readings that `before` lacks, such as the columns of a new metric, are not drift."""
    moved = {key: pair for key, values in before.items() if (pair := find_moved_reading(values, now.get(key, [])))}
    for key, (expected, actual) in islice(moved.items(), _MAX_LISTED_READINGS):
        is_numeric = isinstance(expected, float) and isinstance(actual, float)
        change = [f"{actual - expected:+.3g}", f"{TOLERANCE:g}"] if is_numeric else ["", ""]  # type: ignore[operator]
        yield [source, key, str(expected), str(actual), *change]
    if len(moved) > _MAX_LISTED_READINGS:
        yield [source, f"{len(moved) - _MAX_LISTED_READINGS} more readings", "", "", "", ""]


def list_changed_inputs(before: Snapshot, now: Snapshot) -> Iterator[str]:
    if set(before.seeds) != set(now.seeds):
        yield f"Parameter seeds changed: {before.seeds} → {now.seeds}."
    if before.threshold != now.threshold:
        yield f"Parameter threshold changed: {before.threshold} → {now.threshold}."
    for study in sorted(before.studies.keys() & now.studies.keys()):
        for key, old, new in _list_differences(before.studies[study].model_dump(), now.studies[study].model_dump()):
            yield f"The data of {study} changed: {key} {str(old)[:16]} → {str(new)[:16]}."
    affected = defaultdict(list)
    for name in (name for name in now.variants if name in before.variants):
        old_config, new_config = (snapshot.variants[name].config.model_dump(mode="json") for snapshot in (before, now))
        for key, old, new in _list_differences(old_config, new_config):
            affected[f"{key.partition('.')[2] or key} changed: {old} → {new}"].append(name)
    yield from (f"Parameter {change}, in {', '.join(names)}." for change, names in affected.items())


def _list_differences(before: Any, now: Any, key: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(now, dict):
        for name in before | now:
            yield from _list_differences(before.get(name), now.get(name), f"{key}.{name}".lstrip("."))
    elif before != now:
        yield key, before, now
