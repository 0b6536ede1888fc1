"""The `qa` command. Each subcommand imports what it needs when it runs, so `qa --help` is instant."""

import os
import sys
from pathlib import Path

from qa.cli.parser import build_parser
from qa.cli.scaffold import PACKAGE, find_project_package
from qa.errors import handle_user_errors


def main(arguments: list[str] | None = None) -> None:
    options = build_parser().parse_args(arguments)
    # A project's own copy of this package may have layers that the installed one lacks.
    project_package = find_project_package(Path.cwd()) if arguments is None and options.uses_project_code else None
    if project_package and not project_package.samefile(PACKAGE):
        os.environ.pop("PYTHONSAFEPATH", None)
        os.execv(sys.executable, [sys.executable, "-m", "qa", *sys.argv[1:]])
    with handle_user_errors():
        options.run(options)
