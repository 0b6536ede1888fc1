"""Mistakes that a user can fix, as opposed to faults in the program."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from qa.logs import configure_logging


class UserError(Exception):
    """The message names the cause and the fix."""


class DivergenceError(UserError):
    """A run's loss or outputs are not finite."""


class DeviceLostError(Exception):
    """A GPU fault has made the process's CUDA context unusable, for every run in the process."""


def format_suggestion(unknown: object, choices: Iterable[str]) -> str:
    names = sorted(choices)
    close = get_close_matches(str(unknown), names, 1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(names)}."


@contextmanager
def handle_user_errors() -> Iterator[None]:
    """End a command with one message instead of a traceback."""
    configure_logging()
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, DeviceLostError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError:
        sys.exit("error: out of memory. The input is too large for this machine or its memory limit.")
    except KeyboardInterrupt:
        sys.exit(130)
