"""One run to train. It is plain data, so it can go to another process or machine."""

import gc
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import BaseFileLock, FileLock

from qa.config.run import RunConfig
from qa.data.prepared import PreparedDataset
from qa.errors import UserError
from qa.runs.fingerprint import compute_variant_fingerprint
from qa.runs.record import WEIGHTS, CurvePoint

if TYPE_CHECKING:
    from qa.training.loop import ProgressCallback

LOG_INTERVAL_SECONDS = 30  # of progress, where there is no terminal
_IMPORT_LOCK = threading.Lock()


@dataclass(frozen=True)
class JobProgress:
    step: int
    steps: int
    seconds: float
    loss: float  # the mean since the last evaluation
    curve: tuple[CurvePoint, ...]
    detail: str

    @property
    def seconds_left(self) -> float:
        return self.seconds * (self.steps - self.step) / self.step

    def __str__(self) -> str:
        left = time.strftime("%H:%M:%S", time.gmtime(self.seconds_left))
        days = f"{self.seconds_left // 86400:.0f} days " * (self.seconds_left >= 86400)
        return f"step {self.step}/{self.steps}, {self.detail}, {days}{left} left"


@dataclass(frozen=True)
class Job:
    name: str
    config: RunConfig
    seed: int
    fingerprint: str
    prepared: Path
    work: Path  # holds the three paths below

    @property
    def checkpoint(self) -> Path:
        return self.work / "checkpoint.safetensors"

    @property
    def finished(self) -> Path:
        return self.work / "finished"

    @property
    def log(self) -> Path:
        return self.work / "log.txt"

    def create_lock(self) -> BaseFileLock:
        """To hold while the job trains or its files are copied. The system releases it when its holder dies."""
        self.work.mkdir(parents=True, exist_ok=True)
        return FileLock(self.work / "lock")

    def run_training(self, on_progress: Callable[[JobProgress], None]) -> None:
        """Resume from the checkpoint if there is one, and write the run to `finished`."""
        _import_training_loop()
        from qa.training.checkpoint import TrainingState

        def report_progress(step: int, steps: int, state: TrainingState) -> None:
            loss, curve = state.get_mean_loss(), tuple(state.curve)
            on_progress(JobProgress(step, steps, state.total_seconds, loss, curve, state.format_progress()))

        data = PreparedDataset(self.prepared)
        if compute_variant_fingerprint(self.config, data) != self.fingerprint:
            raise UserError(f"The code or the data changed after {self.name} was planned. Run the command again.")
        self._train(data, report_progress)

    def _train(self, data: PreparedDataset, on_progress: "ProgressCallback") -> None:
        from qa.inference.run_prediction import predict_tests
        from qa.training.loop import train_run

        record = train_run(self.config, data, self.seed, self.finished, self.checkpoint, on_progress)
        extra_tests = {name: test for name, test in data.load_tests().items() if test is not data}
        if extra_tests:  # at once, since a record may be shared without its weights
            predict_tests(self.finished / WEIGHTS, record, extra_tests, self.finished)


@cache
def _import_training_loop() -> None:
    # Collecting garbage among torch's million objects, on import and on exit, would take most of a second.
    with _IMPORT_LOCK:
        gc.disable()
        import_module("qa.training.loop")
        gc.freeze()
        gc.enable()
