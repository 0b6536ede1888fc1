"""Where messages go: standard error, or the log file of the run that the current thread trains."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

logger = logging.getLogger("qa")
_thread_state = threading.local()


class _ThreadOutput:
    """A text stream that writes to the current thread's log file if it has one, and otherwise to `default`."""

    def __init__(self, default: TextIO) -> None:
        self._default = default

    def __getattr__(self, name: str) -> Any:
        return getattr(getattr(_thread_state, "file", self._default), name)


class _StandardErrorHandler(logging.Handler):
    """Writes to whatever `sys.stderr` is at the time, so that it follows a redirection."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


_HANDLER = _StandardErrorHandler()


def configure_logging() -> None:
    """For the project's own commands. A program that imports `qa` configures logging itself."""
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)


@contextmanager
def redirect_thread_output(file: TextIO) -> Iterator[None]:
    """Like `redirect_stdout` and `redirect_stderr`, but for this thread only: runs on a GPU share a process."""
    for name in ("stdout", "stderr"):
        if not isinstance(stream := getattr(sys, name), _ThreadOutput):
            setattr(sys, name, _ThreadOutput(stream))
    _thread_state.file = file
    try:
        yield
    finally:
        del _thread_state.file
