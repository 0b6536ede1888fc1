"""Whether bucketing and bfloat16 cost accuracy: one variant with both and with neither, on equal examples.

python -m benchmarks.accuracy VARIANT STEPS     (after the profile's preprocess stages)
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from qa.analysis.statistics import VarianceModel
from qa.analysis.thresholds import score_model
from qa.config.grid import Evaluation
from qa.config.params import read_params
from qa.paths import PARAMS, ProjectPaths
from qa.runs.fingerprint import load_variant
from qa.runs.record import load_predictions
from qa.scoring.scored import F1
from qa.training.loop import train_run

ARMS = {"float32, shuffled": {"precision": "float32", "bucketing": False}, "bfloat16, bucketed": {}}


def train_and_score(variant, steps, arm, seed):
    torch.set_num_threads(1)
    config, data = load_variant(ProjectPaths(read_params(PARAMS).profile), variant)
    changes = ARMS[arm] | {"max_steps": steps, "evaluations_per_epoch": 1e-9}
    config = config.model_copy(update={"recipe": config.recipe.model_copy(update=changes)})
    with TemporaryDirectory() as scratch:
        record = train_run(config, data, seed, Path(scratch), Path(scratch, "checkpoint"), lambda *_: None)
        predictions = load_predictions(Path(scratch))
    splits = {name: data.get_split(name) for name in predictions}
    f1 = score_model(predictions, splits, config, Evaluation())["test"].scores[:, F1]
    precision, examples = record.hardware.precision, record.curve[-1].examples
    print(f"{arm}, seed {seed}: test F1 {f1.mean():.2f} after {examples} examples in {precision}", flush=True)
    passages = np.unique(splits["test"].examples["passage"], return_inverse=True)[1]
    return np.bincount(passages, f1), np.bincount(passages)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("variant")
    parser.add_argument("steps", type=int)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        jobs = [
            [pool.submit(train_and_score, options.variant, options.steps, arm, s) for s in range(options.seeds)]
            for arm in ARMS
        ]
    totals = np.array([[job.result()[0] for job in arm] for arm in jobs])
    model = VarianceModel({"neither": totals[0], "both": totals[1]}, jobs[0][0].result()[1])
    result = model.estimate_contrast({"both": 1, "neither": -1})
    print(f"With both, F1 changes by {result.value:+.2f} ± {result.compute_half_width():.2f} (95%).")
