"""Text in any script, in LaTeX and in figures."""

import shutil
import subprocess
import warnings

import matplotlib.style
import pytest
from matplotlib.figure import Figure

from qa.report.blocks import Table
from qa.report.fonts import select_font_families
from qa.report.latex import _KERNEL_COMMAND, escape_latex, get_builtin_uni2latex_dict, render_latex
from tests.report.test_report import compile_latex, needs

TEXT = "α ≥ 0.5, Måløy, 中文 Привет 😀"


def test_escape_latex():
    assert escape_latex("α ≥ e\u0301_1") == r"{\ensuremath{\alpha}} {\ensuremath{\geq}} {\'e}\_1"


@needs("pdflatex")
@pytest.mark.parametrize("packages", ["booktabs,graphicx", "booktabs,graphicx,CJKutf8"])
def test_any_text_compiles(tmp_path, packages):
    if "CJK" in packages and subprocess.run(["kpsewhich", "gbsnu4e.tfm"], capture_output=True).returncode:
        pytest.skip("needs CJKutf8 and its gbsn font")
    symbols = [
        chr(code) for code, command in get_builtin_uni2latex_dict().items() if _KERNEL_COMMAND.fullmatch(command)
    ]
    table = Table("any_name", TEXT, ["name"], [[TEXT], [" ".join(symbols)]], [False], frozenset({(0, 0)}))
    source = render_latex(table)
    assert r"\label{tab:any_name}" in source and "CJKutf8}" in source.splitlines()[0]
    log = compile_latex(tmp_path, source * 2, packages)
    assert "Missing character" not in log and ("gbsnu" in log) == ("CJK" in packages)


@needs("fc-list")
def test_figures_find_a_font_for_chinese():
    assert select_font_families("α ≥ 0.5") == ["DejaVu Sans"]
    if not subprocess.run([shutil.which("fc-list"), ":lang=zh"], capture_output=True).stdout:
        pytest.skip("needs a Chinese font")
    with (
        matplotlib.style.context({"font.family": select_font_families("中文 α")}),
        warnings.catch_warnings(action="error"),
    ):
        figure = Figure()
        figure.text(0, 0, "中文 α")
        figure.draw_without_rendering()
