"""Search each tuned variant's settings on dev."""

from qa.paths import ProjectPaths
from qa.pipeline.stage import run_stage
from qa.tuning.stage import run_tune_stage


def main(profile: str) -> None:
    run_tune_stage(ProjectPaths(profile))


if __name__ == "__main__":
    run_stage(main)
