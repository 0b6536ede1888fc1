"""Train one run."""

from qa.paths import ProjectPaths
from qa.pipeline.force import is_stage_forced
from qa.pipeline.stage import run_stage
from qa.runs.stage import run_train_stage


def main(profile: str, variant: str, seed: int) -> None:
    run_train_stage(ProjectPaths(profile), variant, seed, is_stage_forced())


if __name__ == "__main__":
    run_stage(main)
