import json
import shutil

from tests.conftest import TINY, keep_only_variants
from tests.pipeline.project import Project

GRID = TINY | keep_only_variants("baseline", "word_dropout", "pointnet") | {"seeds": [0]}


def test_refactored_runs_are_carried_over_and_changed_ones_are_retrained(tmp_path):
    project = Project.create(tmp_path, GRID)
    project.run("dvc repro train")
    before = project.get_results()
    project.edit("qa/model/rnn.py", "gates, bound =", "gates, bound = _ =")
    project.edit("qa/model/layers/word_dropout.py", "vectors / (1 - self.rate)", "vectors")
    shutil.rmtree(tmp_path / "data/demo/runs/pointnet-0")  # as if DVC had not committed it yet
    assert "git cannot read the code of `absent`" in project.run("qa carry-over absent", succeeds=False)

    output = project.run("qa carry-over HEAD", succeeds=False)
    assert "Carried 2 runs" in output and "word_dropout-0: the trained weights differ" in output
    project.run("dvc repro train")
    after = project.get_results()
    records = {name: json.loads((tmp_path / "data/demo/runs" / name / "record.json").read_bytes()) for name in after}
    assert [name for name in after if after[name] == before[name]] == ["baseline-0", "pointnet-0"]
    assert [name for name in after if "carried_over" in records[name]] == ["baseline-0", "pointnet-0"]
    assert records["baseline-0"]["carried_over"][0]["revision"] == project.run("git rev-parse HEAD").strip()

    shutil.rmtree(tmp_path / "data/demo/work")
    project.edit("qa/model/rnn.py", "= _ =", "= __ =")  # HEAD is no longer the code of any run
    assert project.run("qa carry-over HEAD", succeeds=False).count("HEAD is not the code that trained it") == 3
