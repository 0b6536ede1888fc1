"""Where a run is kept, so that it is neither lost nor trained twice.

DVC deletes a stage's outputs when the stage restarts. So a run trains in a work directory that DVC does not track,
and is copied from there to the stage's output. Its record also goes to the report's directory, for git.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, Timeout

from qa.backends.gpu_errors import is_gpu_visible
from qa.config.grid import Grid
from qa.config.run import RunConfig
from qa.data.prepared import PreparedDataset
from qa.errors import UserError
from qa.files import SKIPPED_MARKER, hash_file, remove_temporary_files, write_bytes, write_text
from qa.paths import ProjectPaths, is_generated
from qa.runs.fingerprint import compute_backend_code, compute_variant_fingerprint, is_backend_current, load_variant
from qa.runs.job import Job
from qa.runs.predictions import FILE_PATTERN
from qa.runs.record import PREDICTIONS, RECORD, WEIGHTS, RunRecord

# The record is last: it holds the others' checksums, so a directory that has it is complete.
PORTABLE_FILES, ALL_FILES = (PREDICTIONS, RECORD), (WEIGHTS, PREDICTIONS, RECORD)
_RECORDS_README = """\
Each run on real data leaves its record here, without weights. Commit them: `dvc repro` takes a record whose settings,
data and code are current instead of training again. Runs on synthetic data leave none.
"""


@dataclass(frozen=True)
class RunStore:
    job: Job
    output: Path  # the train stage's
    dependency: Path  # the train stage's only one
    committed: Path | None  # None for synthetic data

    @classmethod
    def from_paths(cls, paths: ProjectPaths, variant: str, seed: int) -> Self:
        return cls.from_config(paths, variant, seed, *load_variant(paths, variant))

    @classmethod
    def from_config(
        cls, paths: ProjectPaths, variant: str, seed: int, config: RunConfig, data: PreparedDataset
    ) -> Self:
        fingerprint, output = compute_variant_fingerprint(config, data), paths.get_run_directory(variant, seed)
        job = Job(
            output.name, config, seed, fingerprint, data.directory, paths.get_work_directory(variant, seed, fingerprint)
        )
        committed = None if data.summary.synthetic else paths.records / job.name
        return cls(job, output, paths.get_fingerprint_path(job.name), committed)

    @cached_property
    def lock(self) -> BaseFileLock:
        return self.job.create_lock()

    def format_dependency(self) -> str:
        """The content of `dependency`: the fingerprint, and the hash of the back end that trained the run or would."""
        directories = filter(None, (self.output, self.job.finished, self.committed))
        records = filter(None, map(self._load_matching_record, directories))
        expected = self.job.config.recipe.device
        if expected == "auto":
            expected = "cuda" if is_gpu_visible() else "cpu"
        backend = compute_backend_code(next((record.backend.name for record in records if record.backend), expected))
        return f"{self.job.fingerprint}\n{backend.name} {backend.code}\n"

    def is_planned(self) -> bool:
        """Whether the fingerprint stage last saw the same settings, data and code."""
        return self.dependency.exists() and self.dependency.read_text().startswith(self.job.fingerprint)

    def has_valid_output(self) -> bool:
        return self._contains_valid_run(self.output, ALL_FILES if (self.output / WEIGHTS).exists() else PORTABLE_FILES)

    def has_uncommitted_output(self) -> bool:
        """Whether the work directory holds the finished run, which DVC may not have committed yet."""
        return self._contains_valid_run(self.job.finished, ALL_FILES)

    def is_finished(self) -> bool:
        """Whether `materialize_output` would succeed."""
        return self.has_uncommitted_output() or self.has_valid_output() or self._has_usable_committed_record()

    def has_current_work_record(self) -> bool:
        """Whether it was trained here, even if only DVC's cache still has its weights."""
        return self._contains_valid_run(self.job.finished, (RECORD,))

    def _has_usable_committed_record(self) -> bool:
        """If the run was trained here and DVC reruns its stage, the user forced that, and would lose the weights."""
        if self.committed is None or (self.job.finished / RECORD).exists():
            return False
        return self._contains_valid_run(self.committed, PORTABLE_FILES)

    def materialize_output(self) -> str | None:
        """Fill the stage's output without training and return a summary of the run, or None if it needs training."""
        remove_temporary_files(self.job.work)
        source = ""
        if self.has_uncommitted_output():
            self.publish_record(self.job.finished)
            copy_run_files(self.job.finished, self.output, ALL_FILES)
        elif not self.has_valid_output():
            if not (self.committed and self._has_usable_committed_record()):
                return None
            copy_run_files(self.committed, self.output, PORTABLE_FILES)
            source = f", by its record in {self.committed.parent}"
        record = RunRecord.load(self.output)
        return f"dev F1 {record.get_chosen_point().dev_f1:.1f} in {record.total_seconds:.0f} s{source}"

    def publish_record(self, directory: Path) -> None:
        if self.committed:
            tests = tuple(path.name for path in directory.glob(FILE_PATTERN))
            copy_run_files(directory, self.committed, (*tests, *PORTABLE_FILES))

    def release_work_files(self) -> None:
        """Once DVC has the run, keep only its record in the work directory, to show that it was trained here."""
        if self.dependency.exists() and self.dependency.read_text() != self.format_dependency():
            return  # another back end than expected trained it, so DVC will rerun its stage once more
        if self.job.finished.exists() and try_load_record(self.job.finished) == try_load_record(self.output):
            with suppress(Timeout), self.lock.acquire(blocking=False):
                for name in (WEIGHTS, PREDICTIONS):
                    (self.job.finished / name).unlink(missing_ok=True)

    def _load_matching_record(self, directory: Path) -> RunRecord | None:
        record = try_load_record(directory)
        return record if record and (record.fingerprint, record.seed) == (self.job.fingerprint, self.job.seed) else None

    def _contains_valid_run(self, directory: Path, names: tuple[str, ...]) -> bool:
        record = self._load_matching_record(directory)
        return record is not None and is_backend_current(record.backend) and has_intact_files(directory, record, names)


def sync_run_records(paths: ProjectPaths, grid: Grid, release_work_files: bool) -> None:
    """Copy the record and predictions of each run in `grid` to `paths.records`.

    Pass `release_work_files` only after DVC has committed the train stages.
    """
    write_text(paths.records / "README.md", _RECORDS_README)
    for store in (RunStore.from_paths(paths, *run) for run in grid.list_runs()):
        if store.has_valid_output():
            store.publish_record(store.output)
            if release_work_files and not is_generated(store.job.name):  # DVC's run cache does not keep those
                store.release_work_files()


def try_load_record(directory: Path) -> RunRecord | None:
    try:
        return RunRecord.load(directory)
    except UserError:
        return None


def has_intact_files(directory: Path, record: RunRecord, names: tuple[str, ...]) -> bool:
    paths = [directory / name for name in names if name != RECORD]
    return all(path.exists() and hash_file(path) == record.sha256.get(path.name) for path in paths)


def copy_run_files(source: Path, target: Path, names: tuple[str, ...]) -> None:
    """Make `target` hold these files of `source`, and no other file that a stage writes. A user's files stay."""
    for name in names:
        content = (source / name).read_bytes()
        if not (target / name).exists() or (target / name).read_bytes() != content:
            write_bytes(target / name, content)
    for name in {WEIGHTS, SKIPPED_MARKER} - set(names):
        (target / name).unlink(missing_ok=True)
    remove_temporary_files(target)
