"""How the sweep's own work and the report's time grow with the number of runs. Each run is one step.

python -m benchmarks.scale 50 500
"""

import sys
import tempfile
import time
from pathlib import Path

from tests.conftest import TINY, VARIANTS, keep_only_variants
from tests.pipeline.project import Project


def main():
    print("| runs | cold sweep | sweep with nothing to do | evaluate | report |\n|--:|--:|--:|--:|--:|")
    for runs in map(int, sys.argv[1:]):
        grid = (
            TINY
            | keep_only_variants(*VARIANTS[:10])
            | {"seeds": list(range(runs // 10)), "profiles.demo.settings.max_steps": 1}
        )
        with tempfile.TemporaryDirectory() as scratch:
            project, seconds = Project.create(Path(scratch), grid), []
            for command in ("qa sweep", "qa sweep", "python -m stages.evaluate demo", "python -m stages.report demo"):
                start = time.monotonic()
                project.run(command)
                seconds.append(f"{time.monotonic() - start:.1f} s")
            project.run("dvc status -q")
        print(f"| {runs} | {' | '.join(seconds)} |", flush=True)


if __name__ == "__main__":
    main()
