"""Tables as LaTeX. Whatever a name or a claim holds stays text."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import groupby

from pylatexenc.latexencode import get_builtin_uni2latex_dict

from qa.report.blocks import Table

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after \\ it would open an optional argument
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "×": r"$\times$",
    "–": "--",
    "→": r"$\to$",
    "“": "``",
    "”": "''",
}
# Of pylatexenc's replacements, those that need no package and no other font encoding.
_KERNEL_COMMAND = re.compile(
    r"""\\[`'^"~=.][a-zA-Z]|\\[`'^"~=.]\\[ij]|\\[cdbHruv]\{[a-zA-Z]\}|\\(ss|ae|AE|oe|OE|o|O|l|L|i)|~|-+|"""
    r"\\text(quote(left|right)|emdash|endash|ellipsis|degree|bullet|dagger|section|euro|copyright|mu|onehalf)|"
    r"\\ensuremath\{\\((var)?(epsilon|theta|pi|rho|sigma|phi)|alpha|beta|[gG]amma|[dD]elta|zeta|eta|iota|kappa|"
    r"[lL]ambda|mu|nu|[xX]i|tau|[uU]psilon|chi|[pP]si|[oO]mega|Theta|Pi|Sigma|Phi|[gl]eq?|neq|approx|sim|equiv|"
    r"propto|infty|in|sum|prod|partial|nabla|cdot|circ|times|div|mp|pm|(left|right|up|down|Right|Left)arrow|"
    r"cap|cup|subset|forall|exists|ell|otimes|oplus|odot)\}"
)
# XeLaTeX and LuaLaTeX take any text. pdfLaTeX takes Chinese with CJKutf8, and otherwise gets the code points.
_FALLBACK_MACROS = (
    r"\DeclareRobustCommand{\qaunicode}[2]{\ifdefined\Umathchar#1\else#2\fi}",
    r"\DeclareRobustCommand{\qachinese}[2]{\ifdefined\Umathchar#1\else\ifdefined\CJKfamily"
    r"\csname CJK\endcsname{UTF8}{gbsn}\scantokens{#1\relax}\csname endCJK\endcsname\else#2\fi\fi}",
)
_WIDE_TEXT = 30  # characters, past which a column wraps


def _convert_character(character: str) -> str | None:
    if character.isascii() or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    command = get_builtin_uni2latex_dict().get(ord(character), "")
    return f"{{{command}}}" if _KERNEL_COMMAND.fullmatch(command) else None


def _select_macro(character: str) -> str:
    if _convert_character(character) is not None:
        return ""
    return (
        r"\qachinese" if unicodedata.east_asian_width(character) in "WF" and ord(character) < 2**16 else r"\qaunicode"
    )


def escape_latex(text: str) -> str:
    text = "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFC", text).split())))
    parts = []
    for macro, group in groupby(text, _select_macro):
        run = "".join(group)
        code_points = " ".join(f"U+{ord(character):04X}" for character in run)
        parts.append(
            f"{macro}{{{run}}}{{({code_points})}}" if macro else "".join(map(str, map(_convert_character, run)))
        )
    return "".join(parts)


def render_latex(table: Table) -> str:
    """A table wider than the text is scaled to fit."""

    def render_row(cells: Iterable[str], row: int = -1) -> str:
        escaped = enumerate(map(escape_latex, cells))
        return (
            " & ".join(rf"\textbf{{{cell}}}" if (row, n) in table.bold_cells else cell for n, cell in escaped) + r" \\"
        )

    wraps = [any(len(row[n]) > _WIDE_TEXT and " " in row[n] for row in table.rows) for n in range(len(table.header))]
    columns = "".join(
        "r" if number else "p{5cm}" if wrap else "l" for number, wrap in zip(table.numeric, wraps, strict=True)
    )
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape_latex(table.caption)}}}",
        rf"\label{{tab:{table.name}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        render_row(table.header),
        r"\midrule",
        *(render_row(cells, row) for row, cells in enumerate(table.rows)),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    is_ascii = all(map(str.isascii, lines))
    packages = "booktabs,graphicx" + ",CJKutf8" * any(r"\qachinese" in line for line in lines)
    return "\n".join([rf"% Needs \usepackage{{{packages}}}", *_FALLBACK_MACROS * (not is_ascii), *lines]) + "\n"
