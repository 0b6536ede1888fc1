import json
import shutil
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

from qa.cli import main
from qa.config.data import Synthetic
from qa.data.synthetic import generate_corpus
from qa.report.figures import draw_figure
from qa.report.write import write_report
from tests.conftest import keep_only_variants, run_pipeline, run_stage, write_params

REPORT = Path("reports/cpu")


def build_changes(**changes):
    """As on SQuAD: one study takes dev from its test file, and the other from its training file."""
    files = {f"{study}_{part}": f"{study}/{part}" for study in ("squad1", "squad2") for part in ("train", "dev")}
    settings = {"profiles.cpu.settings.hidden_size": 8, "profiles.cpu.settings.max_steps": 3}
    splits = {"studies.squad2.data.dev.articles": 0.5, "studies.squad1.data.dev.articles": 0.1}
    notes = {"profiles.cpu.studies.squad2.note": "Few are unanswerable."}
    given = {"profile": "cpu", "files": files | {"en_core_web_lg": "squad2/vectors"}}
    return keep_only_variants("baseline", "pointnet", "basic") | settings | splits | notes | given | changes


def read_report_files():
    return {path: path.read_bytes() for path in REPORT.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    directory = tmp_path_factory.mktemp("committed")
    for study in ("squad1", "squad2"):
        paths = {role: directory / study / role for role in ("train", "dev", "test", "vectors")}
        generate_corpus(Synthetic(seed=0, train=40, dev=20, test=1), study == "squad2", paths)
    run_pipeline(directory, build_changes())
    with chdir(directory):
        run_stage("report", "cpu")
    for path in [*directory.glob("squad?/train"), *directory.glob("squad?/vectors")]:
        path.unlink()
    shutil.rmtree(directory / "data")
    return directory


@pytest.fixture(autouse=True)
def clone(committed, tmp_path):
    with chdir(shutil.copytree(committed, tmp_path / "clone")):
        yield


def test_the_records_and_the_scored_files_give_the_same_report():
    before = read_report_files()
    for path in before:
        if "records" not in path.parts and path.name != "scores.json":
            path.unlink()
    main(["recompute", "cpu", str(Path("squad1/dev").rename("my copy"))])
    assert read_report_files() == before


def test_caveats_are_one_line_that_links_to_a_section():
    text = (REPORT / "README.md").read_text()
    assert text.split("\n\n")[2].endswith("a changed recipe. [Details](#caveats)")
    assert text.count("Few are unanswerable.") == 1 and text.count("not the official SQuAD files") == 2
    caveats = text.split("## Caveats")[1].split("## Method")[0].splitlines()
    squad2, squad1 = (" ".join(line for line in caveats if line.startswith(f"- {s}:")) for s in ("squad2", "squad1"))
    assert "Few are unanswerable." in squad2 and "unanswerable" not in squad1
    assert "the budget in epochs is 2, not 15; the hidden size is 8, not 200; the vectors are en_core_web_lg," in squad1


def test_runs_from_several_machines_are_timed_on_the_one_that_most_variants_share():
    for path in REPORT.glob("records/*/record.json"):
        record, slow = json.loads(path.read_text()), path.parent.name in ("pointnet-0", "pointnet-1")
        record["hardware"] |= {"device": "A" if slow else "B", "threads": 1}
        record["hardware"]["precision"] = "float32" if slow else "bfloat16"
        record["training_seconds"] = record["curve"][-1]["seconds"] = 90 if slow else 10
        path.write_text(json.dumps(record))
    with mock.patch("qa.report.write.write_report", wraps=write_report) as written:
        main(["recompute", "cpu"])

    assert pd.read_csv(REPORT / "tables/variants.csv")["training_seconds"].tolist() == [10, 10, 10]
    assert (pd.read_csv(REPORT / "runs.csv")["machine"] == "A, 1 thread, float32").sum() == 2 * 2
    curves = draw_figure(written.call_args.args[0], "squad2-time-curves")
    assert [axes.lines[0].get_xdata()[-1] for axes in curves.axes] == [10, 10]
    text = (REPORT / "README.md").read_text()
    assert "Training times are from the runs on B, 1 thread, bfloat16. [LaTeX](tables/squad2" in text
    assert (
        "squad2: the compared runs mix precisions (4 in bfloat16, 2 in float32)" in text
        and "squad1: the compared" not in text
    )


def test_a_run_that_the_last_report_left_out_is_named_as_that():
    path = REPORT / "records/pointnet-1/record.json"
    stored = json.loads((REPORT / "records/squad2.json").read_text())
    del stored["dev_scores"][json.loads(path.read_text())["sha256"]["predictions.npz"]]
    (REPORT / "records/squad2.json").write_text(json.dumps(stored))
    with pytest.raises(SystemExit, match="pointnet-1 was not part of the last report"):
        main(["recompute", "cpu"])


def test_other_questions_are_refused():
    shutil.copy("squad2/test", "squad2/dev")
    with pytest.raises(SystemExit, match="is not the dev that the runs were scored on"):
        main(["recompute", "cpu"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": [0, 7]}, "baseline-7 is missing"),
        ({"variants.pointnet.rnn": "gru"}, "pointnet-0 is missing, or is not the run"),
        ({"studies.squad2.data.dev.articles": 0.2}, "another `dev`"),
    ],
)
def test_records_of_another_study_are_refused(changes, message):
    write_params(Path(), build_changes(**changes))
    with pytest.raises(SystemExit, match=message):
        main(["recompute", "cpu"])


def test_partial_report_leaves_the_whole_one_in_place():
    before = read_report_files()
    write_params(Path(), build_changes(only=["basic"]))
    main(["recompute", "cpu"])
    after = read_report_files()
    changed = {path.parts[2] for path in before if after.get(path) != before[path]}
    assert changed == {"metrics", "curves.csv", "explorer.html"}
    assert "A partial report" in (REPORT / "partial/README.md").read_text()
    assert not list(REPORT.glob("partial/*/squad2*")) and [path.stem for path in REPORT.glob("metrics/*")] == ["basic"]

    (REPORT / "README.md").unlink()  # with no whole report to keep, it takes the usual place and leaves nothing stale
    main(["recompute", "cpu"])
    assert not (REPORT / "partial").exists() and not list(REPORT.glob("[tf]*/squad2*"))
