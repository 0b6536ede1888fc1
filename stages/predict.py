"""Predict new and changed test sets from each run's stored weights."""

from qa.paths import ProjectPaths
from qa.pipeline.stage import run_stage
from qa.runs.predict_stage import run_predict_stage


def main(profile: str) -> None:
    run_predict_stage(ProjectPaths(profile))


if __name__ == "__main__":
    run_stage(main)
