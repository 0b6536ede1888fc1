"""Score every run of the grid, and analyze them."""

from qa.analysis.evaluate import evaluate_profile
from qa.paths import ProjectPaths
from qa.pipeline.stage import run_stage


def main(profile: str) -> None:
    paths = ProjectPaths(profile)
    evaluate_profile(paths).save(paths.evaluation)


if __name__ == "__main__":
    run_stage(main)
