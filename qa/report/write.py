"""The report stage: every file of reports/<profile>. The same evaluation gives the same bytes."""

import io
import shutil
from pathlib import Path

import matplotlib.style
import yaml

from qa.analysis.results import Results
from qa.files import write_bytes, write_text
from qa.report import figures, formats
from qa.report.blocks import Block, Bullets, Figure, Heading, Paragraph, Table, flatten_blocks
from qa.report.caveats import collect_caveats
from qa.report.document import build_document
from qa.report.fonts import select_font_families
from qa.report.latex import render_latex
from qa.report.location import PARTIAL_DIRECTORY, select_report_directory
from qa.report.pages import encode_explorer_data, render_page
from qa.report.style import STYLE

_DPI, _FOREST_DPI = 110, 160


def write_report(results: Results, profile_directory: Path) -> Path:
    """Return the directory of the report. The files for DVC and the explorer always describe `results`."""
    directory = select_report_directory(results.grid, profile_directory)
    for name in ("tables", "figures", PARTIAL_DIRECTORY):
        shutil.rmtree(directory / name, ignore_errors=True)
    shutil.rmtree(profile_directory / "metrics", ignore_errors=True)
    blocks = build_document(results)
    titles = [*map(results.grid.get_title, results.grid.variants), *map(results.get_title, results.studies)]
    with matplotlib.style.context(["default", STYLE, {"font.family": select_font_families("".join(titles))}]):
        names = [block.name for block in flatten_blocks(blocks) if isinstance(block, Figure)]
        images = {name: _write_figure(results, name, directory) for name in names}
    for block in flatten_blocks(blocks):
        if isinstance(block, Table):
            write_text(directory / "tables" / f"{block.name}.tex", render_latex(block))
    for name, frame in results.tables.items():
        if len(frame):
            write_text(directory / ("runs.csv" if name == "runs" else f"tables/{name}.csv"), formats.render_csv(frame))
    write_text(directory / "README.md", formats.render_markdown(blocks))
    _write_pages(results, blocks, images, directory)
    if directory != profile_directory:
        write_bytes(profile_directory / "explorer.html", (directory / "explorer.html").read_bytes())
    _write_for_dvc(results, profile_directory)
    return directory


def _write_figure(results: Results, name: str, directory: Path) -> bytes:
    """Returns the PNG."""
    figure = figures.draw_figure(results, name)
    for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        content = io.BytesIO()
        figure.savefig(content, format=kind, dpi=_FOREST_DPI if name == "effects" else _DPI, metadata=metadata)
        write_bytes(directory / "figures" / f"{name}.{kind}", content.getvalue())
    return content.getvalue()


def _write_pages(results: Results, blocks: list[Block], images: dict[str, bytes], directory: Path) -> None:
    """index.html is committed, so it quotes only data that this project generated."""
    title, explorer = f"BiDAF ablations: {results.grid.profile}", encode_explorer_data(results)
    synthetic = all(provenance.data.synthetic for provenance in results.studies.values())
    write_text(directory / "index.html", render_page(title, blocks, images, explorer if synthetic else None))
    opening: list[Block] = [Heading(1, title), Bullets([caveat.text for caveat in collect_caveats(results)])]
    if not synthetic:
        opening.append(Paragraph("This page quotes the data. SQuAD is by Rajpurkar et al., under CC BY-SA 4.0."))
    write_text(directory / "explorer.html", render_page(title, opening, {}, explorer))


def build_dvc_metrics(results: Results) -> dict[str, dict[str, float | str]]:
    """One file per variant, so that `dvc metrics show` prints a row for each."""
    return {
        row["variant"]: {key: round(row[key], 2) for key in ("f1", "em", "dev_f1", "dev_em")} | {"data": row["data"]}
        for row in results.tables["variants"].to_dict("records")
    }


def _write_for_dvc(results: Results, directory: Path) -> None:
    for variant, metrics in build_dvc_metrics(results).items():
        write_text(directory / "metrics" / f"{variant}.yaml", yaml.safe_dump(metrics, sort_keys=False))
    points = results.tables["curves"]
    curves = points.assign(dev_f1=points["dev_best_f1"]).groupby(["study", "data", "variant", "step"], sort=False)
    write_text(directory / "curves.csv", formats.render_csv(curves[["examples", "dev_f1"]].mean().reset_index()))
