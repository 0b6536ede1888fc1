"""The README's figures are the committed report's and the benchmark page's."""

import re
from collections import Counter

import pandas as pd
import pytest

from tests.conftest import ROOT

STUDY = ROOT / "reports/cpu-partial"
README = (ROOT / "README.md").read_text(encoding="utf-8")
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)
NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")
NAMES = re.compile(r"SQuAD [12]\.[01]|201[89] report|\]\([^)]*\)")  # and link targets


def get_section(title):
    return README.split(f"\n## {title}\n")[1].split("\n## ")[0] + "\n"


def parse_table_rows(markdown):
    for table in TABLE.findall(markdown):
        header, _, *body = ([cell.strip(" `*") for cell in line.strip("|").split("|")] for line in table.splitlines())
        yield from (dict(zip(header, cells, strict=True)) for cells in body)


def extract_prose(markdown):
    return " ".join(NAMES.sub("", TABLE.sub("", markdown)).split())


@pytest.mark.parametrize("title", ["What held", "Best scores"])
def test_each_row_is_a_row_of_the_report(title):
    reported = list(parse_table_rows((STUDY / "README.md").read_text(encoding="utf-8")))
    quoted = list(parse_table_rows(get_section(title)))
    assert quoted
    assert [row for row in quoted if not any(row.items() <= whole.items() for whole in reported)] == []


def test_the_count_of_verdicts_is_the_reports():
    verdicts = Counter(pd.read_csv(STUDY / "tables/claims.csv").verdict)
    counts = [verdicts.total(), verdicts["supported"], *map(verdicts.get, ("contradicted", "equivalent", "unresolved"))]
    sentence = (
        "Of {} claims, the runs support {}, contradict {}, find no effect for {} and leave {} unresolved.".format(
            *counts
        )
    )
    text = extract_prose(get_section("What held"))
    assert sentence in text
    assert NUMBER.findall(text.replace(sentence, "")) == []


def test_no_score_stands_outside_a_table():
    assert NUMBER.findall(extract_prose(get_section("Best scores"))) == []


def test_the_speed_is_the_benchmarks():
    measured = re.search(r"\| `baseline` \|[^×\n]* (\d+)× ", (ROOT / "docs/performance.md").read_text(encoding="utf-8"))
    assert NUMBER.findall(extract_prose(get_section("Speed"))) == [measured[1]]


def test_the_first_screen_has_the_commands_and_the_real_plot():
    first = README.split("\n## ")[0]
    assert re.findall(r"^make\b(?: squad)?", first, re.MULTILINE) == ["make", "make squad"]
    assert (ROOT / re.search(r"!\[.*\]\((.*)\)", first)[1]).samefile(STUDY / "figures/effects.png")
