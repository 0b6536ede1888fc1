"""One live view of all the runs, or plain lines where there is no terminal."""

import time
from pathlib import Path
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from qa.runs.job import LOG_INTERVAL_SECONDS, JobProgress
from qa.runs.live import LiveCurves

_LOG_LINES = 15


class ProgressDisplay:
    def __init__(self, runs: int, curves: LiveCurves | None = None) -> None:
        self.curves = curves
        self.run_count, self.done, self.failed = runs, 0, 0
        self.console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = TextColumn("{task.description}", markup=False), BarColumn(16), TextColumn("{task.fields[note]}")
        self.bars = Progress(*columns, console=self.console, transient=True, disable=not self.console.is_interactive)
        self.total_task = self.bars.add_task("all runs", total=runs, note="")
        self.tasks: dict[str, TaskID] = {}
        self.last_print_times: dict[str, float] = {}

    def __enter__(self) -> Self:
        self.bars.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self.bars.disable:
            self.bars.stop()

    def print_message(self, name: str, text: str) -> None:
        self.console.print(f"{name}: {text}")

    def report_start(self, name: str) -> None:
        if name not in self.tasks:
            self.tasks[name] = self.bars.add_task(name, total=None, note="starting")
        self.last_print_times[name] = time.monotonic()
        self._update_totals()

    def update_progress(self, name: str, progress: JobProgress) -> None:
        if self.curves:
            self.curves.log_progress(name, progress)
        self.bars.update(self.tasks[name], total=progress.steps, completed=progress.step, note=str(progress))
        if self.bars.disable and time.monotonic() - self.last_print_times[name] > LOG_INTERVAL_SECONDS:
            self.print_message(name, str(progress))
            self.last_print_times[name] = time.monotonic()

    def report_success(self, name: str, outcome: str) -> None:
        self.done += 1
        self._report_end(name, outcome)

    def report_failure(self, name: str, error: str, log: Path) -> None:
        self.failed += 1
        lines = log.read_text("utf-8", "replace").splitlines()[-_LOG_LINES:] if log.exists() else []
        self._report_end(name, "\n  ".join([f"FAILED: {error}", f"Its log is {log}", *(f"| {line}" for line in lines)]))

    def _report_end(self, name: str, text: str) -> None:
        if self.curves:
            self.curves.close_run(name)
        if name in self.tasks:
            self.bars.remove_task(self.tasks.pop(name))
        self._update_totals()
        self.print_message(f"[{self.done + self.failed}/{self.run_count}] {name}", text)

    def _update_totals(self) -> None:
        waiting = self.run_count - self.done - self.failed - len(self.tasks)
        note = f"{self.done} done, {len(self.tasks)} running, {waiting} waiting, {self.failed} failed"
        self.bars.update(self.total_task, completed=self.done + self.failed, note=note)
