"""The output of `qa plan`."""

import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict

from qa.analysis.statistics import MIN_SEEDS, POWER
from qa.config.params import read_params
from qa.paths import PARAMS
from qa.planning.plan import PlannedRun, SweepPlan, plan_sweep
from qa.planning.power import MAX_PLANNED_SEEDS, StudyPower, compute_study_power
from qa.sweep.command import create_pipeline


def run_plan(
    profile: str | None, jobs: int | None, target_effect: float | None, seed_deviation: float | None, as_json: bool
) -> None:
    pipeline = create_pipeline(read_params(PARAMS), profile)
    grid = pipeline.grid
    print(f"Preparing the {grid.profile} profile, and timing a few steps of each stale variant.", file=sys.stderr)
    plan = plan_sweep(pipeline, jobs)
    candidates = (
        compute_study_power(pipeline.paths, grid, name, target_effect, seed_deviation) for name in grid.studies
    )
    powers = list(filter(None, candidates))
    if as_json:
        print(json.dumps(asdict(plan) | {"studies": list(map(asdict, powers))}, indent=2))
        return
    lines = [*_format_plan(plan), *(_format_power(power, len(grid.seeds), target_effect) for power in powers)]
    print("\n".join(lines))


def _format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _format_size(byte_count: int) -> str:
    return f"{byte_count / 2**30:.1f} GiB" if byte_count >= 2**30 else f"{-(-byte_count // 2**20)} MiB"


def _format_plan(plan: SweepPlan) -> Iterator[str]:
    if not plan.runs:
        yield f"All {plan.total_run_count} runs are up to date."
        return
    groups: dict[tuple[str, str], list[PlannedRun]] = {}
    for run in plan.runs:
        groups.setdefault((run.variant, run.reason), []).append(run)
    rows = [["variant", "seeds", "time each", "memory", "why"]]
    for (variant, reason), runs in groups.items():
        seeds = ",".join(str(run.seed) for run in runs)
        rows.append([variant, seeds, _format_duration(runs[0].seconds), _format_size(runs[0].memory_bytes), reason])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield f"\n{len(plan.runs)} of {plan.total_run_count} runs are stale."
    if plan.trial_counts:
        yield f"Tuning comes first, with {sum(plan.trial_counts.values())} trials. The time counts none as pruned."
    resources = f"GPUs: {plan.gpu_count}" if plan.gpu_count else f"threads each: {plan.threads}"
    yield f"Training in `qa sweep`: about {_format_duration(plan.seconds)} ({plan.slot_count} at a time, {resources})."
    free_bytes = shutil.disk_usage(".").free
    yield (
        f"Memory: at most {_format_size(plan.memory_bytes)}. "
        f"Disk: {_format_size(plan.disk_bytes)} more, of {_format_size(free_bytes)} free.\n"
    )


def _format_power(power: StudyPower, seed_count: int, target_effect: float | None) -> str:
    if power.detectable_effect is None:
        text = f"{power.study}: verdicts take at least {MIN_SEEDS} seeds."
    else:
        text = (
            f"{power.study}: {seed_count} seeds detect {power.detectable_effect:.1f} F1, at {POWER:.0%} power with "
            f"{power.comparison_count} comparisons."
        )
    if target_effect and power.required_seeds:
        text += f" {target_effect:g} F1 takes {power.required_seeds:,} seeds."
    elif target_effect:
        text += f" Even {MAX_PLANNED_SEEDS} seeds would not detect {target_effect:g} F1."
    return f"{text}\n  Seed standard deviation: {power.seed_deviation:.2f} F1 ({power.source})."
