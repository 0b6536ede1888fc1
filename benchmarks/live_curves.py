"""The share of one run's training time that goes to its live curves.

    python -m benchmarks.live_curves VARIANT

It trains VARIANT with the profile of params.yaml, which must be prepared, and keeps only the curves.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from qa.config.params import read_params
from qa.paths import PARAMS, ProjectPaths
from qa.runs.job import JobProgress
from qa.runs.live import LiveCurves
from qa.runs.store import RunStore


def main(variant: str) -> None:
    paths, durations, events = ProjectPaths(read_params(PARAMS).profile), [], []
    with TemporaryDirectory() as directory, LiveCurves(paths, job_count=10**6) as curves:

        def log_progress(progress: JobProgress) -> None:
            start_time = time.perf_counter()
            curves.log_progress("benchmark", progress)
            durations.append(time.perf_counter() - start_time)
            events.append(progress)

        replace(RunStore.from_paths(paths, variant, 0).job, work=Path(directory)).run_training(log_progress)
    print(f"The first event took {durations[0]:.2f} s, which loads the libraries.")
    print(f"The others took {sum(durations[1:]) / events[-1].seconds:.2%} of {events[-1].seconds:.0f} s of training.")


if __name__ == "__main__":
    main(sys.argv[1])
