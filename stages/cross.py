"""Train the runs of the variants that `cross` and `leave_one_out` generate."""

from qa.paths import ProjectPaths
from qa.pipeline.force import is_stage_forced
from qa.pipeline.stage import run_stage
from qa.runs.stage import run_cross_stage


def main(profile: str) -> None:
    run_cross_stage(ProjectPaths(profile), is_stage_forced())


if __name__ == "__main__":
    run_stage(main)
