"""Running an edited copy of `qa` in a forked process that has already imported the slow libraries."""

import multiprocessing
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from traceback import format_exc

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["torch", "numba", "spacy.lang.en", "pandas", "scipy.cluster.hierarchy", "matplotlib.figure"]
)


def run_forked(directory, code, timeout=300):
    """Execute `code` with the `qa` in `directory`. Return its exit status, which is None on timeout, and its output."""
    receiver, sender = _CONTEXT.Pipe(duplex=False)
    process = _CONTEXT.Process(target=_execute_code, args=(str(directory), code, sender))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(timeout) else (None, "timed out")
    except EOFError:
        return None, "the process died"
    finally:
        process.kill()
        process.join()


def _execute_code(directory, code, sender):
    for name in [name for name in sys.modules if name.partition(".")[0] in ("qa", "stages")]:
        del sys.modules[name]
    os.chdir(directory)
    sys.path.insert(0, directory)
    sys.modules["torch"].set_num_threads(1)
    output, status = StringIO(), 0
    with redirect_stdout(output), redirect_stderr(output):
        try:
            exec(code, {})
        except SystemExit as error:
            status = error.code
        except Exception:
            status = format_exc()
    sender.send((status, output.getvalue()))
