"""The entry point of every script in stages/."""

import os
from collections.abc import Callable

import typer

from qa.errors import handle_user_errors
from qa.processes import exit_with_parent


def run_stage(main: Callable[..., None]) -> None:
    """Call `main` with the command line's arguments, parsed according to its signature."""
    if "DVC_STAGE" in os.environ:  # DVC leaves its stage running when it is terminated
        exit_with_parent()
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(main)
    with handle_user_errors():
        app()
