"""The small project on which benchmarks.mutation decides whether a mutant changes a reported number."""

import io
import json
import re
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import yaml

from qa.analysis import study
from qa.analysis.evaluate import evaluate_profile
from qa.config.data import Synthetic
from qa.config.params import read_params
from qa.config.resolve import resolve_plan
from qa.data.prepare import prepare_dataset
from qa.data.synthetic import generate_corpus
from qa.drift.gate import compare_readings
from qa.drift.probe import compute_regression_trace
from qa.drift.reference_study import read_reference_study
from qa.paths import PARAMS, ProjectPaths
from qa.report.document import build_document
from qa.report.formats import render_csv, render_markdown
from qa.runs.fingerprint import find_stale_component, load_variant
from qa.runs.record import RunRecord
from qa.training.loop import train_run

PATHS, BASELINE = ProjectPaths("demo"), Path("readings.json")
COMPARED = ("baseline", "char_multi", "word_dropout", "basic", "bidaf", "bidaf_char", "bidaf_modeling")
SHORT = {"standalone": True, "hidden_size": 12, "epochs": 2, "batch_size": 64, "max_steps": 14}
RETRAINED = {  # the recipes of the `cpu` and `paper` profiles, shortened
    "muon": SHORT | {"study": "squad2", "optimizer": "muon", "weight_decay": 0.05, "max_passage_tokens": 25},
    "adadelta": SHORT | {"study": "squad2", "optimizer": "adadelta", "learning_rate": 0.5, "schedule": "exponential"},
    "adam": SHORT | {"study": "squad1", "schedule": "constant", "long_examples": "drop", "max_passage_tokens": 26},
}


def create_project():
    params = yaml.safe_load((Path(__file__).parents[1] / "params.yaml").read_bytes())
    for name in ("squad1", "squad2"):
        paths = {role: Path(name, role) for role in ("train", "dev", "test", "vectors")}
        generate_corpus(Synthetic(seed=5, train=170, dev=150, test=1), name == "squad2", paths)
        params["files"] |= {f"{name}_train": f"{name}/train", f"{name}_dev": f"{name}/dev"}
        params["studies"][name]["data"]["dev"]["articles"] = 30
    params["files"] |= {"glove_840b": "squad2/vectors", "glove_6b": "squad1/vectors"}
    params["variants"] = {name: params["variants"][name] for name in COMPARED} | RETRAINED
    params["published"] = [entry | {"test_file": None} for entry in params["published"]]
    params["profiles"]["demo"] |= {"data": {}, "studies": {}}
    params["profiles"]["demo"]["settings"] |= {"epochs": 6, "evaluations_per_epoch": 1.5}
    PARAMS.write_text(yaml.safe_dump(params, sort_keys=False))
    plan = prepare_plan()
    for run in plan.grid.list_runs():
        train_variant(*run)
    BASELINE.write_text(json.dumps([read_reference_study(mask_unstable=True), read_probes()]))


def prepare_plan():
    plan = resolve_plan(read_params(PARAMS))
    plan.save()
    for name, config in plan.data.items():
        prepare_dataset(config, Path(), Path(), PATHS.get_prepared_directory(name))
    return plan


def train_variant(variant, seed):
    directory = PATHS.get_run_directory(variant, seed)
    shutil.rmtree(directory, ignore_errors=True)
    train_run(*load_variant(PATHS, variant), seed, directory, Path("checkpoint"), lambda *_: None)


def print_reported_numbers():
    """Only the short runs are retrained. Times, memory and hashes of code are left out."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        prepare_plan()
        for variant in RETRAINED:
            directory = PATHS.get_run_directory(variant, 0)
            if find_stale_component(before := RunRecord.load(directory), *load_variant(PATHS, variant)):
                train_variant(variant, 0)
                after, costs = RunRecord.load(directory), {"seconds": 1.0, "peak_memory_mb": 1}
                curve = [point.model_copy(update=costs) for point in after.curve]
                kept = {key: getattr(before, key) for key in ("training_seconds", "peak_memory_mb", "code")}
                after.model_copy(update=kept | {"curve": curve}).write_file(directory / "record.json")
        study.find_stale_component = lambda *_: None
        results = evaluate_profile(PATHS)
    for frame in results.tables.values():
        print(render_csv(frame.drop(columns=["seconds", "peak_memory_mb"], errors="ignore")))
    print(re.sub(r"Training code: \w+", "", render_markdown(build_document(results))))


def read_probes():
    traces = {variant: compute_regression_trace(*load_variant(PATHS, variant)) for variant in COMPARED[:4]}
    return {f"{variant} {key}": values for variant, trace in traces.items() for key, values in trace.items()}


def exit_on_drift():
    for expected, read in zip(json.loads(BASELINE.read_bytes()), (read_reference_study, read_probes), strict=True):
        if any(compare_readings("", expected, read())):
            sys.exit(1)
