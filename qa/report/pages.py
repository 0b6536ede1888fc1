"""The HTML pages. Each is one file that works offline."""

import base64
import gzip
import json
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from qa.analysis.results import Results
from qa.report.blocks import Block

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render_page(title: str, blocks: Sequence[Block], images: dict[str, bytes], explorer: str | None) -> str:
    return _TEMPLATES.get_template("page.html").render(
        title=title,
        blocks=blocks,
        get_kind=lambda block: type(block).__name__,
        images={name: base64.b64encode(png).decode() for name, png in images.items()},
        explorer=explorer,
    )


def encode_explorer_data(results: Results) -> str:
    """Gzipped JSON in base64, which holds nothing that HTML could read as markup."""
    studies = [
        {
            "title": results.get_title(study),
            "seed": results.grid.seeds[0],
            "variants": list(samples.spans),
            **samples.model_dump(),
        }
        for study, samples in results.samples.items()
    ]
    packed = gzip.compress(json.dumps(studies, separators=(",", ":")).encode(), compresslevel=6, mtime=0)
    return base64.b64encode(packed).decode()
