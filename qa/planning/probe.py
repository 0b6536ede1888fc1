"""Timing a few of a run's steps and evaluations on this machine, to estimate the whole run."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from qa.data.prepared import PreparedDataset, Split
from qa.runs.job import Job

_SAMPLED_BATCHES = 3
_SAMPLED_TOKENS = 12_000  # of the dev passages
_MIN_SECONDS = 0.5  # of timing; a shorter sample is repeated


@dataclass(frozen=True)
class RunCost:
    training_seconds: float  # with the evaluations on dev
    prediction_seconds: float  # after training, on dev and every test set
    step_count: int
    weight_bytes: int
    checkpoint_bytes: int
    question_count: int  # of dev and every test set


def start_worker(environment: dict[str, str]) -> None:
    os.environ.update(environment)  # before torch loads


def measure_run_cost(job: Job) -> RunCost:
    import torch

    from qa.backends.device import select_run_device
    from qa.backends.process import tune_process
    from qa.bench.timing import sample_batches, time_steps
    from qa.data.batches import plan_epoch_batches
    from qa.inference.predictor import Predictor
    from qa.scoring.scored import ScoredPredictions
    from qa.training.loop import count_evaluations
    from qa.training.trainer import Trainer

    tune_process()
    data, recipe = PreparedDataset(job.prepared), job.config.recipe
    dev, train_sample = data.get_split("dev"), data.get_split("train")
    tests = [test.get_split("test") for test in data.load_tests().values()]
    sample = _sample_passages(dev)
    with select_run_device(job.config).activate() as context:
        trainer = Trainer(job.config, data.corpus, data.train, 0, context)
        trainer.warm_up()
        epoch = plan_epoch_batches(trainer.examples, recipe, 0, 0)
        batches = sample_batches(epoch, _SAMPLED_BATCHES)

        def time_evaluation(predictor: Predictor) -> float:
            def evaluate_sample() -> object:
                predictions, _ = predictor.predict(sample.examples)
                return ScoredPredictions(sample, predictions, recipe.decoding, 0).scores

            return _time_call(evaluate_sample) / _count_tokens(sample)

        seconds_per_token = time_evaluation(trainer.predictor)  # first, since a diverged model refuses to predict
        final_seconds_per_token = time_evaluation(trainer.predictor.to_float32()) if context.bfloat16 else None
        step_seconds = _time_call(lambda: time_steps(trainer, batches)) / len(batches)
        step_seconds *= _compute_mean_size(epoch) / _compute_mean_size(batches)
    evaluation_seconds = seconds_per_token * (_count_tokens(dev) + _count_tokens(train_sample))
    state: list[torch.Tensor] = [*trainer.get_state().values(), trainer.optimizer.weights]
    return RunCost(
        training_seconds=trainer.total_steps * step_seconds + count_evaluations(trainer) * evaluation_seconds,
        prediction_seconds=(final_seconds_per_token or seconds_per_token) * sum(map(_count_tokens, [dev, *tests])),
        step_count=trainer.total_steps,
        weight_bytes=trainer.optimizer.weights.nbytes,
        checkpoint_bytes=sum(tensor.nbytes for tensor in state),
        question_count=sum(len(split.ids) for split in [dev, *tests]),
    )


def _time_call(function: Callable[[], object]) -> float:
    """The first call builds kernels for its shapes, so it counts only where it is long enough to hide that."""
    durations: list[float] = []
    while sum(durations[1:]) < _MIN_SECONDS and sum(durations) < 4 * _MIN_SECONDS:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return float(np.mean(durations[1:] or durations))


def _compute_mean_size(batches: list[np.ndarray]) -> float:
    return float(np.mean([len(batch) * batch["passage_length"].max() for batch in batches]))


def _count_tokens(split: Split) -> int:
    return int(split.examples["passage_length"].sum())


def _sample_passages(split: Split) -> Split:
    """Whole passages of about the median length, so that their batches are as full as those of the whole split."""
    lengths = split.examples["passage_length"]
    order = np.lexsort((split.examples["passage"], np.abs(lengths - np.median(lengths))))
    count = int(lengths[order].cumsum().searchsorted(_SAMPLED_TOKENS)) + 1
    is_kept = np.isin(np.arange(len(lengths)), order[:count])
    columns = {key: list(compress(getattr(split, key), is_kept)) for key in ("ids", "questions", "passages", "golds")}
    return replace(split, examples=split.examples[is_kept], **columns)  # type: ignore[arg-type]
