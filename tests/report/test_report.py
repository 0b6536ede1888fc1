import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from qa.analysis.results import AnswerSamples, Results
from qa.report.figures import draw_figure
from qa.report.tables import build_recipes_table
from qa.report.write import write_report
from tests.conftest import PROJECT, ROOT, keep_only_variants, run_pipeline

NAME = r"=1+1 <img src=x onerror=alert(1)> *a* _b_ [c](d) | $x^{$ \input{z} 5% & #~`"
PASSAGE = "😀 </script><b>Ada</b> met <script>alert(1)</script> Bo."


def needs(program):
    """CI installs these, so there they may not be skipped."""
    return pytest.mark.skipif(not (shutil.which(program) or os.environ.get("CI")), reason=f"needs {program}")


def compile_latex(directory, body, packages="booktabs,graphicx"):
    """Return the log."""
    source = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}{body}\end{{document}}"
    (directory / "a.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"]
    process = subprocess.run(command, cwd=directory, capture_output=True, stdin=subprocess.DEVNULL)
    assert process.returncode == 0, process.stdout.decode(errors="replace")[-2000:]
    return (directory / "a.log").read_text(errors="replace").replace("\n", "")


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def hostile(trained_project, tmp_path_factory):
    """A report in which a variant's name and a passage are full of markup."""
    directory = tmp_path_factory.mktemp("hostile")
    text = (trained_project / "data/demo/evaluation/results.json").read_text()
    (directory / "results.json").write_text(
        re.sub('"char_multi"|"Char-CNN, three widths"', lambda _: json.dumps(NAME), text)
    )
    results = Results.load(directory)
    spans = {"baseline": [14, 17] * 12 + [0, 0], NAME: [14, 25] * 12 + [0, 0]}
    results.samples["squad2"] = AnswerSamples.model_validate(
        {
            "passages": [PASSAGE],
            "passage_of": [0] * 13,
            "questions": [f"<i>Who</i> {n}?" for n in range(13)],
            "golds": [[[14, 17]]] * 13,
            "spans": spans,
            "f1": {"baseline": [100] * 13, NAME: [50] * 13},
        }
    )
    write_report(results, directory / "report")
    return directory / "report"


def test_the_same_records_give_the_same_bytes(project):
    reports = []
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": str(ROOT)}
        for stage in ("evaluate", "report"):
            subprocess.run([sys.executable, "-m", f"stages.{stage}", "demo"], env=environment, check=True)
        reports.append(read_files(project / "reports/demo"))
    assert reports[0] == reports[1]

    runs = pd.read_csv(project / "reports/demo/runs.csv")
    assert list(runs.columns[:6]) == ["study", "variant", "seed", "split", "em", "f1"] and len(runs) == 6 * 3 * 2
    f1 = runs.query("variant == 'bidaf' and split == 'test'")["f1"]
    text = (project / "reports/demo/README.md").read_text().replace("**", "")
    assert f"| Attention flow | {f1.mean():.2f} ± {f1.std():.2f} |" in text
    assert "| Word dropout | word_dropout | BiDAF baseline | word_dropout: 0.0 → 0.1 |" in text and "Jiang" in text
    assert not any("recipes" in path.name for path in reports[0])  # no variant here is standalone
    for path, content in reports[0].items():
        if path.suffix in (".md", ".html", ".csv", ".yaml", ".tex"):
            assert b"synthetic" in content.lower(), path


def test_a_crossed_grid_reports_main_effects_and_interactions(tmp_path):
    axes = {"cross.base": ["basic"], "cross.pointnet": [False, True], "cross.learning_rate": [0.012, 0.001]}
    results = run_pipeline(tmp_path, PROJECT | keep_only_variants("basic") | axes)
    write_report(results, tmp_path / "report")
    assert "| Basic attention | pointnet=true × learning_rate=0.001 |" in (tmp_path / "report/README.md").read_text()
    _, dose, interaction = draw_figure(results, "squad1-responses").axes
    f1 = results.tables["variants"]["f1"]  # basic, and then the three other cells
    assert dose.get_xscale() == "log" and len(interaction.containers) == 2
    assert dose.lines[0].get_xydata().ravel().tolist() == pytest.approx([0.001, f1[1::2].mean(), 0.012, f1[::2].mean()])


def test_a_standalone_variant_has_a_score_and_no_verdict_spread_or_ensemble(tmp_path):
    long = {"variants.long": {"study": "squad1", "standalone": True, "epochs": 2}}
    results = run_pipeline(tmp_path, PROJECT | keep_only_variants("basic", "bidaf") | long)
    write_report(results, tmp_path / "report")
    text, f1 = (tmp_path / "report/README.md").read_text(), results.tables["variants"]["f1"].iloc[-1]
    assert f"| long | {f1:.2f} |" in text.replace("**", "")
    assert results.tables["effects"]["variant"].tolist() == ["bidaf"]
    assert results.tables["decoding"]["ensemble_f1"].isna().tolist() == [False, False, True]
    basic, bidaf, own = (axes.get_xlim() for axes in draw_figure(results, "squad1-f1-curves").axes)
    assert basic == bidaf and own[1] > 1.5 * basic[1]

    recipes = build_recipes_table(results, "squad1")
    [(key, _, value)] = recipes.rows
    assert (key, value) == ("epochs", "2.0") and "| setting | Basic attention | long |" in text
    del results.studies["squad1"].recipes["basic"]  # as when `only` leaves the baseline out
    alone = dict(build_recipes_table(results, "squad1").rows)
    assert (alone["epochs"], alone["rnn"], alone["char_cnn"]) == ("2.0", "gru", "none")


def test_markup_stays_text_in_markdown_and_csv(hostile):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse((hostile / "README.md").read_text())
    cells = [
        [(child.type, child.content) for child in token.children] for token in tokens if "onerror" in token.content
    ]
    assert [("text", NAME)] in cells
    assert all(len(cell) == 1 and NAME in cell[0][1] for cell in cells)
    for path in hostile.rglob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not any(cell.startswith("=") for cell in cells)
    assert f"'{NAME}" in set(pd.read_csv(hostile / "runs.csv")["variant"])


@needs("pdflatex")
def test_every_latex_table_compiles(hostile, tmp_path):
    tables = "".join(path.read_text() + "\\clearpage\n" for path in sorted(hostile.glob("tables/*.tex")))
    assert "Overfull" not in compile_latex(tmp_path, tables)
    assert (
        tables.count(r"\label{tab:") == tables.count(r"\caption")
        and r"\textbf{" in tables
        and "BiDAF baseline &" in tables
    )


@needs("chromium")
def test_the_page_in_a_browser(hostile):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            offline=True, viewport={"width": 1366, "height": 768}
        )
        surprises = []
        page.on("dialog", surprises.append)
        page.on("pageerror", surprises.append)
        page.on(
            "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or surprises.append(request)
        )
        page.goto((hostile / "index.html").as_uri())

        expect(page.locator("#count")).to_contain_text("12 of 13 test questions differ")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 500)")
        assert NAME in page.locator("td").all_text_contents()
        assert page.evaluate("[...document.querySelectorAll('a')].every(link => document.querySelector(link.hash))")
        assert page.evaluate("document.querySelector('.columns').getBoundingClientRect().bottom") < 768
        assert page.locator("article").count() == 10
        passage = page.locator(".passage").first
        assert passage.text_content() == PASSAGE
        marks = ["".join(passage.locator(f".{name}").all_text_contents()) for name in ("gold", "a", "b")]
        assert marks == ["Ada", "Ada", "Ada</b> met"]

        page.click("#next")
        assert page.locator(".question").all_text_contents() == ["<i>Who</i> 10?", "<i>Who</i> 11?"]
        page.select_option("#show", "-1")
        assert page.locator("article").count() == 0
        page.select_option("#study", index=1)
        assert page.locator("#b option").all_text_contents() == ["basic", "bidaf"]
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert not surprises
