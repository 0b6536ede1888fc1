"""Which directory a report goes to. One that `only` makes partial never replaces a whole one."""

import csv
from pathlib import Path

from qa.config.grid import Grid

PARTIAL_DIRECTORY = "partial"
PARTIAL_NOTICE = "A partial report"


def select_report_directory(grid: Grid, directory: Path) -> Path:
    excluded_variants = grid.declared_variants.keys() - grid.variants.keys()
    runs, readme = directory / "runs.csv", directory / "README.md"
    if not (excluded_variants and runs.exists() and readme.exists()) or PARTIAL_NOTICE in readme.read_text("utf-8"):
        return directory
    reported_variants = (row["variant"] for row in csv.DictReader(runs.read_text("utf-8").splitlines()))
    return directory if excluded_variants.isdisjoint(reported_variants) else directory / PARTIAL_DIRECTORY
