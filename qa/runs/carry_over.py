"""`qa carry-over`: after a refactor, make the runs of an earlier revision current without retraining them."""

import io
import subprocess
import tarfile
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from qa.config.grid import Grid
from qa.config.run import RunConfig
from qa.data.prepared import PreparedDataset
from qa.errors import UserError
from qa.files import write_bytes
from qa.paths import SOURCE_ROOT, ProjectPaths
from qa.runs.fingerprint import compute_backend_code, compute_code_fingerprint
from qa.runs.record import RECORD, BackendCode, CarryOver, RunRecord
from qa.runs.replay import ReplayProject, find_trace_difference
from qa.runs.store import ALL_FILES, PORTABLE_FILES, RunStore, copy_run_files, has_intact_files, try_load_record


@dataclass(frozen=True)
class _StaleRun:
    """A finished run's directory, or an unfinished run's checkpoint, that the earlier code wrote."""

    variant: str
    store: RunStore
    path: Path
    record: RunRecord | None
    backend: str  # its name
    backend_code: BackendCode | None  # None before back ends were hashed separately


def carry_over_runs(paths: ProjectPaths, revision: str) -> tuple[list[str], dict[str, str]]:
    """Return the names of the runs that were carried over, and for each other stale run the reason."""
    grid = Grid.load(paths.grid)
    stores = {run: RunStore.from_paths(paths, *run) for run in grid.list_runs()}
    stale = {
        run: store for run, store in stores.items() if not (store.has_valid_output() or store.has_uncommitted_output())
    }
    configs = {variant: store.job.config for (variant, _), store in stale.items()}
    carried: list[str] = []
    refused: dict[str, str] = {}
    if not stale:
        return carried, refused
    with TemporaryDirectory() as name:
        directory = Path(name)
        commit = _extract_revision(revision, directory / "source")
        old_project = ReplayProject(directory / "source", directory / "fingerprints", grid)
        old_fingerprints = old_project.compute_fingerprints(configs)
        by_backend: dict[str, list[_StaleRun]] = defaultdict(list)
        for (variant, _), store in stale.items():
            if run := _find_stale_run(paths, variant, store, old_fingerprints[variant]):
                by_backend[run.backend].append(run)
            elif record := try_load_record(store.output):
                refused[store.job.name] = _describe_mismatch(record, store, revision)
        for backend, runs in by_backend.items():
            traces = _replay_variants(runs, backend, grid, directory)
            for run in runs:
                before, after = traces[run.variant]
                problem = find_trace_difference(before, after)
                if run.backend_code and run.backend_code != RunRecord.load(before).backend:
                    problem = f"{revision} is not the code of the back end that trained it"
                if problem:
                    refused[run.store.job.name] = problem
                else:
                    _write_current_run(run, commit, RunRecord.load(after))
                    carried.append(run.store.job.name)
    return carried, refused


def _extract_revision(revision: str, directory: Path) -> str:
    """Write its `qa` and `stages` to `directory`, and return its commit."""

    def run_git(*arguments: str) -> bytes:
        process = subprocess.run(["git", *arguments], capture_output=True)
        if process.returncode:
            raise UserError(f"git cannot read the code of `{revision}`: {process.stderr.decode().strip()}")
        return process.stdout

    commit = run_git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
    with tarfile.open(fileobj=io.BytesIO(run_git("archive", commit, "qa", "stages"))) as archive:
        archive.extractall(directory, filter="data")
    return commit


def _find_stale_run(paths: ProjectPaths, variant: str, store: RunStore, old_fingerprint: str) -> _StaleRun | None:
    job = store.job
    old_work = paths.get_work_directory(variant, job.seed, old_fingerprint)
    candidates: list[tuple[Path, tuple[str, ...]]] = [
        (store.output, ALL_FILES),
        (old_work / job.finished.name, ALL_FILES),
    ]
    candidates += [(directory, PORTABLE_FILES) for directory in (store.output, store.committed) if directory]
    for directory, names in candidates:
        record = try_load_record(directory)
        is_match = record is not None and (record.fingerprint, record.seed) == (old_fingerprint, job.seed)
        if record and is_match and has_intact_files(directory, record, names):
            # Without `backend`, the record is from a version whose only GPU path is the eager one.
            backend = record.backend.name if record.backend else "cuda" if "NVIDIA" in record.hardware.device else "cpu"
            return _StaleRun(variant, store, directory, record, backend, record.backend)
    checkpoint = old_work / job.checkpoint.name
    try:
        with safe_open(checkpoint, "np") as file:
            metadata, backend = file.metadata(), "cuda" if "random.cuda" in file.keys() else "cpu"  # noqa: SIM118
    except (FileNotFoundError, SafetensorError):
        return None
    code = BackendCode.model_validate_json(metadata["backend"]) if "backend" in metadata else None
    return _StaleRun(variant, store, checkpoint, None, backend, code)


def _describe_mismatch(record: RunRecord, store: RunStore, revision: str) -> str:
    if record.config != store.job.config:
        return "its settings have changed"
    if not record.data.has_same_training_data(PreparedDataset(store.job.prepared).summary):
        return "its data has changed"
    return f"{revision} is not the code that trained it"


def _replay_variants(runs: list[_StaleRun], backend: str, grid: Grid, directory: Path) -> dict[str, tuple[Path, Path]]:
    """Return each variant's short run under the earlier code and under the current code, both on `backend`."""

    def force_device(config: RunConfig) -> RunConfig:
        return config.model_copy(update={"recipe": config.recipe.model_copy(update={"device": backend})})

    configs: Mapping[str, RunConfig] = {run.variant: force_device(run.store.job.config) for run in runs}
    roots = {"before": directory / "source", "after": SOURCE_ROOT}
    projects = [ReplayProject(root, directory / f"{backend}-{side}", grid) for side, root in roots.items()]
    with ThreadPoolExecutor() as executor:
        before, after = executor.map(lambda project: project.train_short_runs(configs), projects)
    return {variant: (before[variant], after[variant]) for variant in configs}


def _write_current_run(run: _StaleRun, commit: str, replay: RunRecord) -> None:
    store, job, backend = run.store, run.store.job, compute_backend_code(run.backend)
    with store.lock:
        if run.record is None:
            with safe_open(run.path, "np") as file:
                metadata = file.metadata()
            metadata |= {"fingerprint": f"{job.fingerprint}-{job.seed}", "backend": backend.model_dump_json()}
            write_bytes(job.checkpoint, save(load_file(run.path), metadata))
            return
        old = run.record
        note = CarryOver(revision=commit, code=old.code, fingerprint=old.fingerprint, replayed_on=replay.hardware)
        changes = {"fingerprint": job.fingerprint, "code": compute_code_fingerprint(job.config), "backend": backend}
        record = old.model_copy(update=changes | {"carried_over": [*old.carried_over, note]})
        # With weights it goes where a finished run waits for DVC, and without them where a clone's records are.
        has_weights = has_intact_files(run.path, old, ALL_FILES)
        target, names = (job.finished, ALL_FILES) if has_weights else (store.committed or store.output, PORTABLE_FILES)
        if not has_weights:
            (job.finished / RECORD).unlink(missing_ok=True)
        copy_run_files(run.path, target, names)
        record.write_file(target / RECORD)
