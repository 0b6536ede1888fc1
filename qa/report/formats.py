"""Markdown and CSV. Whatever a name or a claim holds stays text in each."""

import re
from collections.abc import Sequence

import pandas as pd

from qa.files import escape_csv_formula
from qa.report.blocks import Block, Bullets, Columns, Figure, Heading, Links, Paragraph, Table

# An underscore inside a word is not emphasis, and is left readable.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )|:(?=//)|(?<=www)\.")


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def render_markdown_table(table: Table) -> str:
    header, *rows = ([escape_markdown(cell) for cell in row] for row in (table.header, *table.rows))
    for row, column in table.bold_cells:
        rows[row][column] = f"**{rows[row][column]}**"
    rule = ["--:" if numeric else "---" for numeric in table.numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def render_markdown(blocks: Sequence[Block], latex_links: bool = True) -> str:
    def render_block(block: Block) -> str:
        match block:
            case Heading(level, text, anchor):
                return f'<a id="{anchor}"></a>\n\n' * bool(anchor) + f"{'#' * level} {escape_markdown(text)}"
            case Links(text, targets, warning):
                links = " · ".join(f"[{escape_markdown(label)}](#{anchor})" for label, anchor in targets)
                return f"{'> ' * warning}{escape_markdown(text)} {links}"
            case Columns(columns):
                return "\n\n".join(render_block(block) for column in columns for block in column)
            case Paragraph(text, warning):
                return f"> **{escape_markdown(text)}**" if warning else escape_markdown(text)
            case Bullets(items):
                return "\n".join(f"- {escape_markdown(item)}" for item in items)
            case Table(name, caption):
                link = f" [LaTeX](tables/{name}.tex)" * latex_links
                return f"{escape_markdown(caption)}{link}\n\n{render_markdown_table(block)}"
            case Figure(name, caption):
                image = f"![{escape_markdown(name)}](figures/{name}.png)"
                return f"{image}\n\n{escape_markdown(caption)} [PDF](figures/{name}.pdf)"

    return "\n\n".join(map(render_block, blocks)) + "\n"


def render_csv(frame: pd.DataFrame) -> str:
    return frame.map(escape_csv_formula).round(4).to_csv(index=False, lineterminator="\n", float_format="%.10g")
