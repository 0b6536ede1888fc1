"""Local files in a queued or temporary experiment, where DVC copies only what git or DVC tracks."""

import subprocess
from pathlib import Path

from qa.files import write_text
from qa.paths import get_project_root


def link_local_file(path: Path, marker_directory: Path) -> None:
    """Links `path` to the project's own file if it is missing here.

    `marker_directory` is the stage's output. It hides from git where `path` does, so that this runs in each such copy.
    """
    original, copies = get_project_root() / path, (get_project_root() / ".dvc").resolve()
    if not path.exists() and original.exists() and path.resolve().is_relative_to(copies):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(original.resolve())
    tracked = subprocess.run(["git", "ls-files", "--", path, f"{path}.dvc"], capture_output=True).stdout
    is_in_copies = path.is_absolute() or bool(tracked)
    write_text(marker_directory / ".gitignore", "# Commit this file.\n" if is_in_copies else "*\n")
