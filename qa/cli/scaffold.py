"""`qa init`: a new project, made of this one's own files."""

import os
import shutil
import subprocess
from pathlib import Path

from qa.errors import UserError

PACKAGE = Path(__file__).parents[1]
_PACKED = "_project"  # where a wheel keeps the files below; pyproject.toml lists them too
TEMPLATES = (
    "dvc.yaml",
    "params.yaml",
    "stages",
    "docs",
    ".gitignore",
    ".dvcignore",
    ".dvc/config",
    ".dvc/.gitignore",
    "data/checksums/.gitkeep",
)


def find_project_package(directory: Path) -> Path | None:
    """The copy of `qa` that a project's stages run, if `directory` is a project."""
    is_project = all((directory / name).is_file() for name in ("dvc.yaml", "params.yaml", "qa/__main__.py"))
    return directory / "qa" if is_project else None


def _list_files(root: Path) -> list[Path]:
    paths = [path for path in root.rglob("*") if path.is_file()] if root.is_dir() else [root]
    return [path for path in paths if not {"__pycache__", _PACKED} & set(path.relative_to(root).parts)]


def create_project(directory: Path) -> str:
    """Returns what to do next."""
    templates = PACKAGE.parent if find_project_package(PACKAGE.parent) else PACKAGE / _PACKED
    roots = {name: templates / name for name in TEMPLATES} | {"qa": PACKAGE}
    files = {Path(name) / path.relative_to(root): path for name, root in roots.items() for path in _list_files(root)}
    taken = {name for name in files if os.path.lexists(directory / name)}
    taken |= {above for name in files for above in name.parents if (directory / above).is_file()}
    if taken:
        listed = ", ".join(sorted({name.parts[0] if name.parts else "a file's name" for name in taken}))
        raise UserError(f"{directory} already has {listed}. Nothing was changed. Choose another directory.")
    if not shutil.which("git"):
        raise UserError("DVC needs git, which is not installed.")
    had_git = (directory / ".git").exists()
    for name, source in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, directory / name)

    def run_git(*arguments: str) -> bool:
        return subprocess.run(["git", *arguments], cwd=directory, capture_output=True).returncode == 0

    if not (had_git or run_git("init")):
        raise UserError(f"`git init` failed in {directory}. Run it there to see why.")
    committed = (
        not had_git and run_git("add", *map(str, files)) and run_git("commit", "-m", "Start a bidaf-ablation project")
    )
    commit = "" if committed else " Commit its files before `dvc exp run`."
    return f"{directory} is ready. There, `dvc repro` or `qa sweep` makes the demo's report.{commit}"
