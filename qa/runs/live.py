"""Curves of the runs in progress, for DVC's plots through DVCLive, and optionally for TensorBoard.

The command that started the runs writes them from their progress events, so workers need neither library.
"""

import logging
import shutil
import time
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Self

from qa.config.grid import Grid
from qa.errors import UserError
from qa.paths import ProjectPaths
from qa.runs.job import JobProgress

logger = logging.getLogger(__name__)

MIN_TRAINING_SECONDS = 150  # of all a command's runs: loading DVCLive takes about 1% of this
WRITE_INTERVAL_SECONDS = 10
_MAX_LOSS_POINTS = 100  # of one run, between its evaluations
_PLOTS = {"loss": ("train_loss", "dev_loss"), "f1": ("train_f1", "dev_f1", "dev_best_f1")}
_TEMPLATE = "qa/report/templates/live.vl.json"

Point = tuple[str, int, float]  # a metric, a step and the value


@dataclass
class _RunCurves:
    points: list[Point] = field(default_factory=list)
    evaluation_count: int = 0
    last_step: float = -float("inf")
    tensorboard: Any = None

    def add_points(self, progress: JobProgress) -> list[Point]:
        """Return the new ones. A resumed run's first event brings all its earlier evaluations."""
        evaluations = progress.curve[self.evaluation_count :]
        points = [(key, p.step, getattr(p, key)) for p in evaluations for keys in _PLOTS.values() for key in keys]
        is_evaluation = bool(evaluations) and evaluations[-1].step == progress.step
        if not is_evaluation and progress.step - self.last_step >= progress.steps / _MAX_LOSS_POINTS:
            points.append(("train_loss", progress.step, round(progress.loss, 4)))
        if points:
            self.points += points
            self.evaluation_count, self.last_step = max(self.evaluation_count, len(progress.curve)), progress.step
        return points


class LiveCurves:
    def __init__(self, paths: ProjectPaths, job_count: int) -> None:
        self._paths, self._job_count = paths, job_count
        self._uses_tensorboard = Grid.load(paths.grid).tensorboard
        if self._uses_tensorboard and not find_spec("tensorboard"):
            raise UserError("`tensorboard: true` needs TensorBoard. Run `pip install tensorboard`.")
        self._uses_dvclive = bool(find_spec("dvclive"))  # a host for `qa train` lacks it
        self._runs: dict[str, _RunCurves] = {}
        self._last_write_time = -float("inf")

    def log_progress(self, name: str, progress: JobProgress) -> None:
        """A failure to write a curve does not stop the training."""
        run = self._runs.setdefault(name, _RunCurves())
        points = run.add_points(progress)
        is_long = (progress.seconds + progress.seconds_left) * self._job_count >= MIN_TRAINING_SECONDS
        try:
            if self._uses_tensorboard and points:
                self._write_scalars(name, run, points)
            if self._uses_dvclive and is_long and time.monotonic() - self._last_write_time >= WRITE_INTERVAL_SECONDS:
                self._write_plots()
        except OSError as error:
            self._uses_dvclive = self._uses_tensorboard = False
            logger.warning("Live curves are no longer written: %s", error)

    def close_run(self, name: str) -> None:
        """Its curves leave DVC's plots at the next write. The report has them."""
        if (run := self._runs.pop(name, None)) and run.tensorboard:
            run.tensorboard.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """DVC would warn of a declared plot in every revision that lacks it, so the declaration is temporary."""
        for name in list(self._runs):
            self.close_run(name)
        self._paths.live_declaration.unlink(missing_ok=True)

    @cached_property
    def _live(self) -> Any:
        from dvclive import Live

        class OfflineLive(Live):
            """pyproject.toml caps DVCLive's version, since these two methods are not public."""

            def _init_dvc(self) -> None:
                """Opening the repository takes seconds, and fails where git has no commit."""
                self._dvc_file = self._init_dvc_file()

            def _init_studio(self) -> None:
                """A stored token would make it post to DVC Studio."""

        return OfflineLive(str(self._paths.live), resume=True, save_dvc_exp=False, dvcyaml=self._paths.live_declaration)

    def _write_plots(self) -> None:
        for plot, metrics in _PLOTS.items():
            rows = [
                {"run": name, "metric": metric, "step": step, "value": value}
                for name, run in self._runs.items()
                for metric, step, value in run.points
                if metric in metrics
            ]
            title = f"Runs in progress, {self._paths.profile} profile"
            self._live.log_plot(plot, rows, "step", "value", _TEMPLATE, title, y_label=plot)
        if self._last_write_time < 0 or not self._paths.live_declaration.exists():
            self._paths.live_declaration.parent.mkdir(parents=True, exist_ok=True)
            self._live.make_dvcyaml()
        self._last_write_time = time.monotonic()

    def _write_scalars(self, name: str, run: _RunCurves, points: list[Point]) -> None:
        from tensorboard.summary import Writer

        if run.tensorboard is None:
            shutil.rmtree(self._paths.tensorboard / name, ignore_errors=True)  # an earlier run of that name
            run.tensorboard = Writer(str(self._paths.tensorboard / name))
        for metric, step, value in points:
            run.tensorboard.add_scalar(metric, value, step)
        run.tensorboard.flush()
