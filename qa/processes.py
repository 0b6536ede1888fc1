"""No process outlives the command that started it, however that command ends."""

import os
import signal
import threading
import time

_POLL_INTERVAL_SECONDS = 0.2


def exit_with_parent() -> None:
    import psutil

    parents = [psutil.Process(os.getppid())]
    if parents[0].name() in ("sh", "dash"):  # which stays between DVC and a stage
        parents += parents[0].parents()[:1]

    def watch_parents() -> None:
        try:
            while all(parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE for parent in parents):
                time.sleep(_POLL_INTERVAL_SECONDS)
        except psutil.NoSuchProcess:
            pass
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch_parents, daemon=True).start()
