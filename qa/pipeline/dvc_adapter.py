"""The sweep's calls into DVC. pyproject.toml caps DVC's version, because some of them are not public.

DVC rewrites the whole of dvc.lock after each stage, which takes quadratic time in all. So the train stages are
examined and recorded through its Python classes, together, and only the others go through `dvc repro`.
"""

import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import psutil
from dvc.dvcfile import Lockfile
from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo, lock_repo
from dvc.stage.cache import RunCacheNotFoundError
from filelock import FileLock

from qa.config.grid import Grid
from qa.errors import UserError
from qa.files import write_atomically, write_json, write_skipped_marker
from qa.paths import ProjectPaths
from qa.pipeline.force import get_dvc_arguments
from qa.runs.record import RECORD, WEIGHTS
from qa.runs.store import RunStore

logger = logging.getLogger(__name__)

_LOCK_FILE = Path("dvc.lock")
_STAGE_LOCKS = Path(".dvc/tmp/rwlock")
_POLL_SECONDS = 0.2
_SWEEP_LOCK = FileLock(".dvc/tmp/sweep.lock")  # serializes two sweeps' calls: DVC would refuse the second


def _reproduce_stages(*targets: str) -> None:
    """DVC refuses a stage whose files another command's running stage uses, so this waits for that command."""
    while True:
        _wait_for_other_commands()
        if not _run_repro(targets):
            return
        if not _list_other_commands():
            raise UserError("A stage of the pipeline failed. Finished runs are kept.")


def _list_other_commands() -> set[int]:
    """Return the PIDs of the DVC commands that are running a stage."""
    try:
        locks = _remove_stale_locks(json.loads(_STAGE_LOCKS.read_bytes()))
    except (FileNotFoundError, ValueError):
        return set()
    return {holder["pid"] for holder in chain(locks["write"].values(), *locks["read"].values())}


def _wait_for_other_commands() -> None:
    for pid in _list_other_commands():
        logger.info("Waiting for the DVC command with PID %d.", pid)
        while _is_running_dvc(pid):
            time.sleep(_POLL_SECONDS)


def _is_running_dvc(pid: int) -> bool:
    try:
        return get_dvc_arguments(psutil.Process(pid).cmdline()) is not None
    except psutil.Error as error:
        return isinstance(error, psutil.AccessDenied)


def _run_repro(targets: Collection[str]) -> int | None:
    """Return the exit status of `dvc repro`, with this interpreter as the stages' `python`."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    command = [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", *targets]
    with _SWEEP_LOCK, psutil.Popen(command, env=os.environ | {"PATH": path}, stdout=subprocess.DEVNULL) as process:
        try:
            return process.wait()
        except BaseException:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    member.kill()
            process.wait()
            _repair_lock_files()
            raise


@contextmanager
def _open_repository() -> Iterator[Any]:
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with Repo(_wait_for_lock=True) as repo, _SWEEP_LOCK, lock_repo(repo):
            yield repo
    except DvcException as error:
        raise UserError(f"DVC: {error}") from error


def _repair_lock_files() -> None:
    """DVC writes two of its files in place, and fails permanently if a kill has truncated one.

    Nothing is lost with them: DVC's run cache knows every stage that finished.
    """
    with _open_repository() as repo:
        locks, lock = _STAGE_LOCKS, _LOCK_FILE
        try:
            write_json(locks, _remove_stale_locks(json.loads(locks.read_bytes())))
        except (FileNotFoundError, ValueError):
            locks.unlink(missing_ok=True)
        try:
            Lockfile(repo, str(lock.absolute())).load()
        except DvcException:
            backup = lock.replace(Path(repo.tmp_dir, "damaged-dvc.lock"))
            logger.warning("%s was damaged, and will be rebuilt. The old one is %s.", lock, os.path.relpath(backup))


def _remove_stale_locks(locks: dict[str, Any]) -> dict[str, Any]:
    """Return `locks` without the holders that are not running DVC. DVC treats zombie and reused PIDs as holders."""

    def is_running(holder: dict[str, Any]) -> bool:
        return _is_running_dvc(holder["pid"])

    readers = {path: list(filter(is_running, holders)) for path, holders in locks.get("read", {}).items()}
    return {
        "read": {path: holders for path, holders in readers.items() if holders},
        "write": {path: holder for path, holder in locks.get("write", {}).items() if is_running(holder)},
    }


def _get_train_stages(repo: Any, paths: ProjectPaths) -> dict[str, Any]:
    """By the name of their runs."""
    runs = Path(repo.root_dir, paths.runs)
    outputs = ((Path(out.fs_path), stage) for stage in repo.index.stages for out in stage.outs)
    return {path.name: stage for path, stage in outputs if path.parent == runs}


class DvcPipeline:
    """The stages of the profile that params.yaml names."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.paths = grid, ProjectPaths(grid.profile)

    def prepare_data(self) -> None:
        self._prepare_stage("preprocess")

    def prepare_runs(self) -> None:
        self._prepare_stage(f"fingerprint@{self.grid.profile}")

    def _prepare_stage(self, target: str) -> None:
        _repair_lock_files()
        if _list_other_commands():  # if it has prepared the runs, this sweep can train beside it
            with _open_repository() as repo, suppress(LockError):
                if not repo.status(targets=[target], with_deps=True):
                    return
        _reproduce_stages(target)

    def find_cached_runs(self, stores: Collection[RunStore]) -> set[str]:
        """Return the names of the runs that DVC's run cache could restore, and change nothing."""
        candidates = [store for store in stores if store.has_current_work_record()]
        if not candidates:
            return set()
        with _open_repository() as repo:
            cache = repo.cache.local

            def has_cached_files(store: RunStore) -> bool:
                record = store.job.finished / RECORD
                return cache.exists(hashlib.md5(record.read_bytes(), usedforsecurity=False).hexdigest())

            return {store.job.name for store in candidates if has_cached_files(store)}

    def restore_cached_runs(self, stores: Collection[RunStore]) -> list[RunStore]:
        """Restore what DVC's run cache has of these runs. Return those that DVC has yet to commit."""
        uncommitted = []
        with _open_repository() as repo:
            stages = _get_train_stages(repo, self.paths)
            for store in stores:
                if not (stage := stages.get(store.job.name)):  # a generated run, which the `cross` stage commits
                    uncommitted.append(store)
                    continue
                try:
                    if stage.changed():
                        if store.has_valid_output() and (store.output / WEIGHTS).exists():
                            uncommitted += [store] * store.has_uncommitted_output()
                            continue
                        stage.remove_outs()
                        repo.stage_cache.restore(stage)
                    if not store.has_valid_output():  # trained by a back end that has changed since
                        uncommitted.append(store)
                except (RunCacheNotFoundError, LockError):  # the second, while `dvc repro` runs the stage
                    uncommitted.append(store)
        return uncommitted

    def commit_runs(self, stores: Collection[RunStore]) -> None:
        """Cache the valid outputs, and write dvc.lock once.

        `dvc commit` is not used: it writes dvc.lock in place, and stops at a stage that `dvc repro` is running.
        """
        with _open_repository() as repo:
            stages, changed = _get_train_stages(repo, self.paths), []
            skipped = [self.paths.get_run_directory(*run) for run in self.grid.left_out]
            for directory in skipped:
                write_skipped_marker(directory)
            # Another command may have changed the pipeline's settings meanwhile.
            outputs = [store.output for store in stores if store.is_planned() and store.has_valid_output()]
            for stage in (stages[path.name] for path in [*outputs, *skipped] if path.name in stages):
                with suppress(LockError):
                    if stage.changed():
                        stage.save()
                        stage.commit()
                        changed.append(stage)
            if changed:
                with write_atomically(_LOCK_FILE) as temporary:
                    shutil.copyfile(_LOCK_FILE, temporary)
                    Lockfile(repo, str(temporary.absolute())).dump_stages(changed)

    def write_report(self) -> None:
        _reproduce_stages()
