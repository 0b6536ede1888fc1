"""One run, top to bottom: train, select the best weights on dev, predict, and write the record."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from qa.backends.device import select_run_device
from qa.backends.process import get_library_versions, get_peak_memory_mb, tune_process
from qa.config.run import RunConfig
from qa.data.prepared import PreparedDataset, Split
from qa.errors import DivergenceError, UserError
from qa.files import hash_file
from qa.runs.fingerprint import compute_backend_code, compute_code_fingerprint, compute_variant_fingerprint
from qa.runs.record import PREDICTIONS, RECORD, SCORED_SPLITS, WEIGHTS, CurvePoint, RunRecord, save_predictions
from qa.scoring.metric import get_metric, is_higher_better
from qa.scoring.predictions import Predictions
from qa.scoring.scored import EM, F1, ScoredPredictions
from qa.training.checkpoint import BestModel, Checkpoint, TrainingState
from qa.training.trainer import Trainer
from qa.training.weights import save_weights

CHECKPOINT_SECONDS = 60.0
LOG_INTERVAL_STEPS = 10  # reading the loss makes the host wait for a GPU

ProgressCallback = Callable[[int, int, TrainingState], None]  # receives the step, the total steps and the state


def train_run(
    config: RunConfig,
    data: PreparedDataset,
    seed: int,
    output_directory: Path,
    checkpoint_path: Path,
    on_progress: ProgressCallback,
) -> RunRecord:
    with _train_model(config, data, seed, checkpoint_path, on_progress) as (trainer, state):
        splits, context, recipe = {name: data.get_split(name) for name in SCORED_SPLITS}, trainer.context, config.recipe
        start_time = time.perf_counter() - state.total_seconds
        predictor = trainer.predictor.to_float32()
        predictions = {name: predictor.predict(splits[name].examples)[0] for name in SCORED_SPLITS}
        save_weights(output_directory / WEIGHTS, trainer.model, data.text["lexicon"])
    save_predictions(output_directory, predictions)
    record = RunRecord(
        fingerprint=compute_variant_fingerprint(config, data),
        code=compute_code_fingerprint(config),
        backend=compute_backend_code(context.device.type),
        config=config,
        seed=seed,
        data=data.summary,
        training_examples=trainer.distinct_example_count,
        parameters=trainer.optimizer.weights.numel(),
        versions=get_library_versions(),
        hardware=context.describe_hardware(),
        training_seconds=round(state.training_seconds, 2),
        total_seconds=round(time.perf_counter() - start_time, 2),
        peak_memory_mb=get_peak_memory_mb(),
        chosen_step=state.curve[state.best_point].step,
        dev_threshold=_tune_threshold(config, _score_untuned(config, splits["dev"], predictions["dev"]))[0],
        auto_span_tokens=predictor.max_span_tokens if recipe.max_span_tokens == "auto" else None,
        curve=state.curve,
        sha256={name: hash_file(output_directory / name) for name in (PREDICTIONS, WEIGHTS)},
    )
    record.write_file(output_directory / RECORD)  # last, so that a directory that has it is complete
    checkpoint_path.unlink(missing_ok=True)
    return record


def train_trial(
    config: RunConfig, data: PreparedDataset, seed: int, checkpoint_path: Path, on_progress: ProgressCallback
) -> TrainingState:
    """Train for the dev curve alone. No weights are kept, and test is never read."""
    with _train_model(config, data, seed, checkpoint_path, on_progress) as (_, state):
        return state


def count_evaluations(trainer: Trainer) -> int:
    return math.ceil(trainer.total_steps / trainer.steps_per_epoch * trainer.recipe.evaluations_per_epoch)


@contextmanager
def _train_model(
    config: RunConfig, data: PreparedDataset, seed: int, checkpoint_path: Path, on_progress: ProgressCallback
) -> Iterator[tuple[Trainer, TrainingState]]:
    """Yield the trainer, still inside its device context, with the weights that dev chose."""
    tune_process()
    fingerprint = compute_variant_fingerprint(config, data)
    splits = {name: data.get_split(name) for name in ("train", "dev")}
    with select_run_device(config).activate() as context:
        start_time = time.perf_counter()
        trainer = Trainer(config, data.corpus, data.train, seed, context)
        checkpoint = Checkpoint(checkpoint_path, f"{fingerprint}-{seed}", trainer, BestModel(trainer))
        state = checkpoint.restore()
        _run_steps(trainer, splits, checkpoint, state, start_time - state.total_seconds, on_progress)
        checkpoint.best_model.copy_to_model()
        yield trainer, state


def _run_steps(
    trainer: Trainer,
    splits: dict[str, Split],
    checkpoint: Checkpoint,
    state: TrainingState,
    start_time: float,
    on_progress: ProgressCallback,
) -> None:
    recipe, total_steps = trainer.recipe, trainer.total_steps
    point_count = count_evaluations(trainer)
    evaluation_steps = {math.ceil(total_steps * point / point_count) for point in range(1, point_count + 1)}
    selection_sign = 1 if is_higher_better(recipe.select_by) else -1
    losses, last_save_time = [], time.perf_counter()
    trainer.warm_up()
    interval_start_time = time.perf_counter()
    while trainer.step_count < total_steps:
        examples = trainer.get_next_examples()
        losses.append(trainer.step(examples))
        state.examples += len(examples)
        step = trainer.step_count
        if step % LOG_INTERVAL_STEPS and step not in evaluation_steps:
            continue

        loss_sum = torch.stack(losses).sum()
        trainer.context.synchronize()
        state.loss_sum += loss_sum.item()
        state.loss_steps += len(losses)
        losses.clear()
        if not math.isfinite(state.loss_sum):
            raise DivergenceError(f"The loss is not finite by step {step}: training diverged. Lower `learning_rate`.")
        state.training_seconds += time.perf_counter() - interval_start_time
        if step in evaluation_steps:
            state.curve.append(_evaluate_curve_point(trainer, splits, state))
            state.loss_sum, state.loss_steps = 0.0, 0
            latest, best = (state.curve[index].get_dev_score(recipe.select_by) for index in (-1, state.best_point))
            if selection_sign * latest >= selection_sign * best:
                state.best_point = len(state.curve) - 1
                checkpoint.best_model.copy_from_model()
        state.total_seconds = time.perf_counter() - start_time
        if time.perf_counter() - last_save_time >= CHECKPOINT_SECONDS:
            checkpoint.save(state)
            last_save_time = time.perf_counter()
        on_progress(step, total_steps, state)
        interval_start_time = time.perf_counter()


def _evaluate_curve_point(trainer: Trainer, splits: dict[str, Split], state: TrainingState) -> CurvePoint:
    values = {"seconds": state.training_seconds, "train_loss": state.loss_sum / state.loss_steps}
    peak_memory_mb = get_peak_memory_mb()
    with trainer.optimizer.swap_weights(trainer.optimizer.ema_weights):
        values |= {f"dev_{name}": value for name, value in _evaluate_dev(trainer, splits["dev"]).items()}
        predictions, _ = trainer.predictor.predict(splits["train"].examples)
    values["train_f1"] = _score_untuned(trainer.config, splits["train"], predictions).scores[:, F1].mean()
    rounded = {name: round(float(value), 4) for name, value in values.items()}
    return CurvePoint(step=trainer.step_count, examples=state.examples, peak_memory_mb=peak_memory_mb, **rounded)


def _evaluate_dev(trainer: Trainer, split: Split) -> dict[str, float]:
    predictions, loss = trainer.predictor.predict(split.examples)
    scored, metric = _score_untuned(trainer.config, split, predictions), trainer.recipe.select_by
    scores = {"loss": loss, "em": scored.scores[:, EM].mean(), "f1": scored.scores[:, F1].mean()}
    scores["best_f1"] = _tune_threshold(trainer.config, scored)[1]
    if metric not in scores:
        scores[metric] = get_metric(metric).compute_mean(scored)
    if math.isnan(scores[metric]):
        raise UserError(f"`select_by: {metric}` is undefined on the dev split of {trainer.config.study}. Change it.")
    return scores


def _score_untuned(config: RunConfig, split: Split, predictions: Predictions) -> ScoredPredictions:
    return ScoredPredictions(split, predictions, config.recipe.decoding, threshold=0)


def _tune_threshold(config: RunConfig, scored: ScoredPredictions) -> tuple[float, float]:
    """Return the best no-answer threshold and the F1 at it. A model without a null token never abstains."""
    return scored.tune_threshold() if config.model.null_token else (0.0, scored.scores[:, F1].mean())
