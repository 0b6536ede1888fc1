"""Make an entry of `files` visible in an experiment's temporary copy of the project."""

from pathlib import Path

from qa.config.params import read_params
from qa.data.locate import link_local_file
from qa.paths import LOCATED, PARAMS
from qa.pipeline.stage import run_stage


def main(name: str) -> None:
    link_local_file(Path(read_params(PARAMS).files[name]), LOCATED / name)


if __name__ == "__main__":
    run_stage(main)
