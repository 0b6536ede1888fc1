import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from qa.paths import ProjectPaths
from qa.runs import live
from qa.runs.record import RunRecord
from qa.runs.store import RunStore
from tests.conftest import PROJECT, copy_code, run_stage, write_params

PATHS = ProjectPaths("demo")


def train_with_curves(on_progress=lambda progress: None):
    job = RunStore.from_paths(PATHS, "baseline", 0).job
    with live.LiveCurves(PATHS, 1) as curves:
        job.run_training(lambda progress: (curves.log_progress(job.name, progress), on_progress(progress)))
    return RunRecord.load(job.finished)


def test_dvc_plots_a_run_in_progress_and_nothing_is_sent(project, monkeypatch):
    copy_code(project)
    subprocess.run(f"git init -q && {sys.executable} -m dvc init -q", shell=True, check=True)
    Path(".gitignore").write_text("/data\n")
    monkeypatch.setattr(live, "MIN_TRAINING_SECONDS", 0)
    monkeypatch.setattr(live, "WRITE_INTERVAL_SECONDS", 0)
    plots = []

    def show_plots(progress):
        if len(progress.curve) == 1 and not plots:
            command = [sys.executable, "-m", "dvc", "plots", "show", "--json"]
            plots.append(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))

    variables = {"DVC_STUDIO_TOKEN": "token", "DVC_STUDIO_REPO_URL": "repository"}
    variables["DVC_STUDIO_URL"] = "http://127.0.0.1:1"
    with mock.patch.dict("os.environ", variables), mock.patch("requests.post") as post:
        record = train_with_curves(show_plots)
    (chart,) = next(charts for name, charts in plots[0]["data"].items() if name.endswith("f1.json"))
    points = {row["metric"]: row["value"] for row in chart["content"]["data"]["values"] if row["run"] == "baseline-0"}
    assert points["dev_f1"] == record.curve[0].dev_f1 and "errors" not in plots[0]
    assert not post.called and not PATHS.live_declaration.exists()


def test_tensorboard_has_the_curve_of_the_record_and_short_runs_skip_dvclive(project):
    write_params(Path(), PROJECT | {"tensorboard": True})
    run_stage("configure")
    record = train_with_curves()
    events = EventAccumulator(str(PATHS.tensorboard / "baseline-0")).Reload().Tensors("dev_loss")
    actual = [(event.step, round(float(make_ndarray(event.tensor_proto)), 4)) for event in events]
    assert actual == [(point.step, point.dev_loss) for point in record.curve] and not PATHS.live.exists()
