"""Validate params.yaml, and write one resolved config per variant and per study."""

from qa.config.params import read_params
from qa.config.resolve import check_files, resolve_plan
from qa.config.shadowing import check_shadowed_edits
from qa.paths import PARAMS
from qa.pipeline.stage import run_stage


def main(profile: str | None = None) -> None:
    params = read_params(PARAMS)
    plan = resolve_plan(params, profile)
    check_files(params, plan)
    check_shadowed_edits(params, plan.grid.profile)
    plan.save()
    print(f"Profile {plan.grid.profile}: {len(plan.grid.list_runs())} runs of {len(plan.runs)} variants.")


if __name__ == "__main__":
    run_stage(main)
