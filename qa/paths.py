"""Where the pipeline keeps its files, relative to the project. dvc.yaml spells the same paths."""

import os
from dataclasses import dataclass
from pathlib import Path

SOURCE_ROOT = Path(__file__).parents[1]  # holds the package `qa`
PARAMS = Path("params.yaml")
CHECKSUMS = Path("data/checksums")
LOCATED = Path("data/located")
VECTOR_TABLES = Path("data/vectors")


def is_generated(variant: str) -> bool:
    """Whether `cross` or `leave_one_out` made it. The names of params.yaml cannot have this character."""
    return "+" in variant


def get_project_root() -> Path:
    """The project's own directory, even from the temporary copy in which DVC runs a queued experiment."""
    return Path(os.path.relpath(os.environ.get("DVC_ROOT", ".")))


def resolve_local_path(location: str) -> Path:
    """A file that a temporary copy lacks is the project's own."""
    return Path(location) if Path(location).exists() else get_project_root() / location


def get_downloads_directory() -> Path:
    """Not a stage's output, so DVC never deletes a half-fetched file."""
    return get_project_root() / "data" / "downloads"


@dataclass(frozen=True)
class ProjectPaths:
    profile: str

    @property
    def data(self) -> Path:
        return Path("data", self.profile)

    @property
    def grid(self) -> Path:
        return self.data / "config" / "grid.json"

    @property
    def evaluation(self) -> Path:
        return self.data / "evaluation"

    @property
    def runs(self) -> Path:
        return self.data / "runs"

    @property
    def generated_runs(self) -> Path:
        return self.data / "generated"

    @property
    def tuning(self) -> Path:
        return self.data / "tuning"

    @property
    def live(self) -> Path:
        return self.data / "live"

    @property
    def live_declaration(self) -> Path:
        """Not under `data`, since DVC reads no dvc.yaml that git ignores."""
        return self.report / "dvc.yaml"

    @property
    def tensorboard(self) -> Path:
        return get_project_root() / self.data / "tensorboard"

    @property
    def predictions(self) -> Path:
        return self.data / "predictions"

    @property
    def generated_fingerprints(self) -> Path:
        return self.data / "fingerprints" / "+generated"

    @property
    def records(self) -> Path:
        return self.report / "records"

    @property
    def report(self) -> Path:
        return Path("reports", self.profile)

    @property
    def baseline(self) -> Path:
        return self.report / "baseline.json"

    def get_study_record_path(self, study: str) -> Path:
        return self.records / f"{study}.json"

    def get_search_path(self, variant: str) -> Path:
        return self.tuning / f"{variant}.json"

    def get_search_record_path(self, variant: str) -> Path:
        return self.records / "tuning" / f"{variant}.json"

    def get_variant_config_path(self, variant: str) -> Path:
        return self.data / "config" / "variants" / f"{variant}.json"

    def get_data_config_path(self, study: str) -> Path:
        return self.data / "config" / "data" / f"{study}.json"

    def get_raw_directory(self, study: str) -> Path:
        return self.data / "raw" / study

    def get_prepared_directory(self, study: str) -> Path:
        return self.data / "prepared" / study

    def get_fingerprint_path(self, run: str) -> Path:
        return self.data / "fingerprints" / run

    def get_run_directory(self, variant: str, seed: int) -> Path:
        return (self.generated_runs if is_generated(variant) else self.runs) / f"{variant}-{seed}"

    @property
    def work_root(self) -> Path:
        return get_project_root() / self.data / "work"

    def get_work_directory(self, variant: str, seed: int, fingerprint: str) -> Path:
        """Shared by all experiments, and named so that none meets another's checkpoint."""
        return self.work_root / f"{variant}-{seed}-{fingerprint[:12]}"
