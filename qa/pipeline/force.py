"""Whether DVC was told to rerun the current stage. It passes that to a stage by no variable or argument."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath

import psutil

_FORCE_FLAG = re.compile(r"--force(-downstream)?|-[qvipPRs]*f[qvipPRs]*")


def is_stage_forced() -> bool:
    if "DVC_STAGE" in os.environ:
        for process in psutil.Process().parents():
            with suppress(psutil.Error):
                if (arguments := get_dvc_arguments(process.cmdline())) is not None:
                    return any(map(_FORCE_FLAG.fullmatch, arguments))
    return False


def get_dvc_arguments(command: Sequence[str]) -> Sequence[str] | None:
    """Return what follows `dvc` in a command line such as `python -m dvc repro`, or None for another program."""
    names = [PurePath(word).name for word in command[:3]]
    return command[names.index("dvc") + 1 :] if "dvc" in names else None
