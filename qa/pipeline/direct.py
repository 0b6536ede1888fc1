"""A profile's stages without DVC, so that params.yaml need not name the profile.

Finished runs stay in the work directory, from which DVC takes them if params.yaml later switches to the profile.
"""

import os
import subprocess
import sys
from collections.abc import Collection

from qa.config.grid import Grid
from qa.errors import UserError
from qa.paths import ProjectPaths
from qa.runs.store import RunStore


class DirectPipeline:
    def __init__(self, grid: Grid) -> None:
        self.grid, self.paths = grid, ProjectPaths(grid.profile)
        self._has_data = False

    def prepare_data(self) -> None:
        if self._has_data:
            return
        profile = self.grid.profile
        _run_stage("configure", "--profile", profile)
        for study in self.grid.studies:
            _run_stage("download", profile, study)
            _run_stage("preprocess", profile, study)
        self._has_data = True

    def prepare_runs(self) -> None:
        self.prepare_data()
        _run_stage("tune", self.grid.profile)
        _run_stage("fingerprint", self.grid.profile)

    def find_cached_runs(self, stores: Collection[RunStore]) -> set[str]:
        return set()

    def restore_cached_runs(self, stores: Collection[RunStore]) -> list[RunStore]:
        return list(stores)

    def commit_runs(self, stores: Collection[RunStore]) -> None:
        """There is no lock file to write."""

    def write_report(self) -> None:
        _run_stage("predict", self.grid.profile)
        _run_stage("evaluate", self.grid.profile)
        _run_stage("report", self.grid.profile, "--no-release-work-files")


def _run_stage(name: str, *arguments: str) -> None:
    environment = os.environ | {"DVC_STAGE": name}  # so that it exits with this process
    command = [sys.executable, "-m", f"stages.{name}", *arguments]
    if subprocess.run(command, env=environment, stdout=subprocess.DEVNULL).returncode:
        raise UserError(f"The {name} stage failed. Finished runs are kept.")
