"""Checks every variant on a GPU, and prints the tables of docs/gpu.md.

    python -m benchmarks.cuda PROFILE [--variants NAME ...]

It reads the files that `dvc repro fingerprint` prepared for PROFILE, and needs neither spaCy nor DVC.
"""

import argparse
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from qa.backends.cuda.context import CudaContext
from qa.backends.device import select_device, select_run_device
from qa.backends.process import tune_process
from qa.bench.timing import sample_batches, time_steps
from qa.config.grid import Grid
from qa.config.run import RunConfig
from qa.data.batches import apply_length_limits, plan_epoch_batches
from qa.data.prepared import PreparedDataset
from qa.errors import handle_user_errors
from qa.paths import ProjectPaths
from qa.runs.fingerprint import load_variant
from qa.sweep.capacity import MAX_RUNS_PER_GPU
from qa.training.loop import train_run
from qa.training.trainer import Trainer
from tests.corpus import make_random_corpus
from tests.reference.comparison import assert_approximates_reference, assert_equals_reference
from tests.reference.model import ReferenceModel, ReferenceTrainer

BATCH_COUNT = 10  # at evenly spaced quantiles of an epoch's padded sizes
FAST_PATH_REPEATS = 6


def select_fast_path(config: RunConfig) -> CudaContext:
    context = select_run_device(config)
    assert isinstance(context, CudaContext) and context.use_triton, "the first-use check failed"
    return context


def check_variant(config: RunConfig) -> None:
    corpus, examples = make_random_corpus([23, 1, 9, 16, 2, 23, 5, 12, 7, 19, 3], config.model.null_token)
    assert_equals_reference(config.model, corpus, examples, CudaContext(False, fast_path=False), tolerance=1e-4)
    assert_approximates_reference(config.model, corpus, examples, select_fast_path(config))


def get_sample(config: RunConfig, data: PreparedDataset, bucketing: bool) -> list[np.ndarray]:
    recipe = config.recipe.model_copy(update={"bucketing": bucketing})
    return sample_batches(plan_epoch_batches(apply_length_limits(data.train, recipe), recipe, 0, 0), BATCH_COUNT)


def time_reference(config: RunConfig, data: PreparedDataset) -> float:
    """Return examples per second. It has PyTorch's default settings, and shuffled batches."""
    corpus, batches = data.corpus, get_sample(config, data, bucketing=False)
    model = ReferenceModel(config.model, corpus.vectors, corpus.characters, corpus.traits).cuda()
    trainer, seconds = ReferenceTrainer(model, config.recipe, corpus), []
    for _ in range(2):  # the first pass allocates memory and builds cuDNN's plans
        start_time = time.perf_counter()
        for batch in batches:
            trainer.step(batch)
        seconds.append(time.perf_counter() - start_time)
    return sum(map(len, batches)) / min(seconds)


def time_runs(
    config: RunConfig, data: PreparedDataset, contexts: list[CudaContext], repeats: int
) -> tuple[float, torch.Tensor]:
    """Train one run per context concurrently. Return their summed examples per second, and seed 0's weights."""
    batches, failed = get_sample(config, data, config.recipe.bucketing), threading.Event()
    warm_seeds: set[int] = set()
    finished_seeds: set[int] = set()

    def wait_for_other_runs(seed: int, arrived_seeds: set[int]) -> None:
        arrived_seeds.add(seed)
        while len(arrived_seeds) < len(contexts) and not failed.is_set():
            with contexts[seed].release_host():
                time.sleep(0.001)

    def time_run(seed: int) -> tuple[float, float, torch.Tensor]:
        try:
            with contexts[seed].activate() as context:
                trainer = Trainer(config, data.corpus, data.train, seed, context)
                time_steps(trainer, batches)
                wait_for_other_runs(seed, warm_seeds)
                start_time = time.perf_counter()
                time_steps(trainer, batches * repeats)
                end_time = time.perf_counter()
                wait_for_other_runs(seed, finished_seeds)  # leaving frees memory, which would stall them
                return start_time, end_time, trainer.optimizer.weights.cpu()
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(len(contexts)) as executor:
        start_times, end_times, weights = zip(*executor.map(time_run, range(len(contexts))), strict=True)
    return len(contexts) * repeats * sum(map(len, batches)) / (max(end_times) - min(start_times)), weights[0]


def measure_variant(config: RunConfig, data: PreparedDataset) -> str:
    reference = time_reference(config, data)
    eager, _ = time_runs(config, data, [CudaContext(config.recipe.precision == "auto", fast_path=False)], 1)
    alone, expected = time_runs(config, data, [select_fast_path(config)], FAST_PATH_REPEATS)
    contexts = [select_fast_path(config) for _ in range(MAX_RUNS_PER_GPU)]
    summed, actual = time_runs(config, data, contexts, FAST_PATH_REPEATS)
    assert all(context.get_execution_path() == "triton-graphs" for context in contexts), "a step was not captured"
    assert expected.isfinite().all() and torch.equal(actual, expected), "a run's weights depend on the other runs"
    rates = " | ".join(f"{rate:,.0f}" for rate in (reference, eager, alone, summed))
    return f"{rates} | {alone / reference:.1f}× | {summed / reference:.1f}×"


def estimate_minutes_per_run(config: RunConfig, data: PreparedDataset) -> float:
    """Train concurrent runs for two epochs with evaluation, and count the second for each later epoch."""
    short_config = config.model_copy(update={"recipe": config.recipe.model_copy(update={"epochs": 2})})

    def time_second_epoch(seed: int) -> float:
        times: dict[bool, float] = {}

        def record_time(step: int, total_steps: int, _: object) -> None:
            times[2 * step > total_steps] = time.perf_counter()

        with TemporaryDirectory() as directory:
            train_run(short_config, data, seed, Path(directory), Path(directory, "checkpoint"), record_time)
        return times[True] - times[False]

    start_time = time.perf_counter()
    with ThreadPoolExecutor(MAX_RUNS_PER_GPU) as executor:
        epoch_seconds = max(executor.map(time_second_epoch, range(MAX_RUNS_PER_GPU)))
    seconds = time.perf_counter() - start_time + (config.recipe.epochs - 2) * epoch_seconds
    return seconds / MAX_RUNS_PER_GPU / 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("profile")
    parser.add_argument("--variants", nargs="+")
    options, start_time = parser.parse_args(), time.perf_counter()
    tune_process()
    print(f"{select_device('cuda', 'auto').get_device_name()}, torch {torch.__version__}. Examples per second:\n")
    paths = ProjectPaths(options.profile)
    variants = {name: load_variant(paths, name) for name in options.variants or Grid.load(paths.grid).variants}
    with ThreadPoolExecutor() as executor:  # the first-use checks compile in parallel
        list(executor.map(select_fast_path, (config for config, _ in variants.values())))
    print(f"| variant | reference | eager cuDNN | one run | {MAX_RUNS_PER_GPU} runs | one run × | summed × |")
    print(f"|---|{'--:|' * 6}")
    for name, (config, data) in variants.items():
        check_variant(config)
        print(f"| `{name}` | {measure_variant(config, data)} |", flush=True)
    name, (config, data) = next(iter(variants.items()))
    minutes = estimate_minutes_per_run(config, data)
    print(f"\n`{name}`, {config.recipe.epochs:g} epochs, extrapolated from two: {minutes:.1f} minutes per run.")
    print(
        f"All {len(variants)} variants passed their checks in {time.perf_counter() - start_time:.0f} s.",
        file=sys.stderr,
    )


if __name__ == "__main__":
    with handle_user_errors():
        main()
