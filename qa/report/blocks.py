"""A report is a list of these. Their strings are plain text; each format escapes them for itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    level: int
    text: str
    anchor: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Links:
    """One line: `text`, and then links to headings."""

    text: str
    targets: list[tuple[str, str]]  # a label and an anchor
    warning: bool = False


@dataclass(frozen=True)
class Bullets:
    items: list[str]


@dataclass(frozen=True)
class Table:
    name: str  # of its files, and its LaTeX label
    caption: str
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]  # by column
    bold_cells: frozenset[tuple[int, int]] = frozenset()  # by row and column


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str


@dataclass(frozen=True)
class Columns:
    """Side by side on a wide screen, and otherwise one column after the other."""

    columns: "list[list[Block]]"


Block = Heading | Paragraph | Links | Bullets | Table | Figure | Columns


def flatten_blocks(blocks: list[Block]) -> list[Block]:
    nested = (block.columns if isinstance(block, Columns) else [[block]] for block in blocks)
    return [block for columns in nested for column in columns for block in column]
