"""Kills a command at a random moment of each stage, reruns it each time, and compares its results with a clean run's.

python -m benchmarks.kills 'qa sweep' --kills 20
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil

from tests.conftest import keep_only_variants
from tests.pipeline.project import Project, wait_until

GRID = keep_only_variants("baseline", "word_dropout", "basic") | {"seeds": [0, 1]}
KILLS = [  # each one's stage, and the most seconds to wait once it has begun
    ("configure", 0.3),
    ("download", 0.8),
    ("preprocess", 2),
    ("fingerprint", 0.3),
    *[("train", 8)] * 4,
    ("evaluate", 1),
    ("report", 4),
]


def get_current_stage(project):
    try:
        words = [word for process in project.get_processes() for word in process.cmdline()]
    except psutil.NoSuchProcess:
        return "between stages"
    stages = [word.removeprefix("stages.") for word in words if word.startswith("stages.")]
    return stages[0] if stages else "train" if "--multiprocessing-fork" in words else "between stages"


def kill_during(project, command, stage, seconds):
    """The stage that was hit, unless the command ended first."""
    process = project.start(f"exec {command}")  # so that it is reaped at once, as by a shell
    wait_until(lambda: get_current_stage(project) == stage or process.poll() is not None)
    time.sleep(seconds)
    hit, status = get_current_stage(project), process.poll()
    output = project.kill(process)
    assert not status, output
    return [hit] if status is None else []


def read_outcome(project):
    runs = pd.read_csv(project.directory / "reports/demo/runs.csv")
    return project.get_results(), runs.drop(columns=["training_seconds", "peak_memory_mb"]).to_csv()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("command")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    generator, hit, rounds = random.Random(options.seed), Counter(), 0
    with tempfile.TemporaryDirectory() as scratch:
        clean = Project.create(Path(scratch, "clean"), GRID)
        clean.run(options.command)
        while hit.total() < options.kills:
            rounds += 1
            project = Project.create(Path(scratch, str(rounds)), GRID)
            for stage, seconds in KILLS:
                hit.update(kill_during(project, options.command, stage, generator.uniform(0, seconds)))
            project.run(options.command)
            project.run("dvc status -q")
            assert read_outcome(project) == read_outcome(clean)
    print(f"{hit.total()} kills over {rounds} pipelines changed no weight, prediction or score: {dict(hit)}")


if __name__ == "__main__":
    main()
