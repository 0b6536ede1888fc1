"""A model with its optimizer and its stream of batches: one training step at a time."""

import math
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from qa.backends.context import DeviceContext, StepRunner
from qa.backends.process import release_memory
from qa.config.plugins import OPTIMIZERS
from qa.config.run import RunConfig, TrainingConfig
from qa.data.batches import apply_length_limits, make_batch, plan_epoch_batches
from qa.data.prepared import Corpus
from qa.errors import UserError
from qa.inference.predictor import Predictor
from qa.model.inputs import DeviceBatchLoader
from qa.model.reader import Reader, compute_span_loss
from qa.training.optimizer import Optimizer, compute_learning_rate

_RELEASE_INTERVAL_STEPS = 500
_MIN_AUTO_SPAN_TOKENS = 15


def compute_span_limit(recipe: TrainingConfig, examples: np.ndarray) -> int:
    """Return `max_span_tokens`. With `auto`, it is the length of the longest answer in `examples`."""
    if recipe.max_span_tokens != "auto":
        return recipe.max_span_tokens
    return max(_MIN_AUTO_SPAN_TOKENS, int((examples["end"] - examples["start"]).max()) + 1)


def create_optimizer(model: torch.nn.Module, recipe: TrainingConfig, bfloat16: bool) -> Optimizer:
    return OPTIMIZERS.import_class(recipe.optimizer, Optimizer)(model, recipe, bfloat16)


class Trainer:
    """Create and use it inside `context.activate()`."""

    def __init__(
        self, config: RunConfig, corpus: Corpus, examples: np.ndarray, seed: int, context: DeviceContext
    ) -> None:
        self.config, self.recipe, self.seed, self.context, self.step_count = config, config.recipe, seed, context, 0
        recipe, kept = config.recipe, apply_length_limits(examples, config.recipe)
        self.distinct_example_count = len(kept)
        self.examples = kept.repeat(np.where(kept["start"] < 0, recipe.unanswerable_repeats, 1))
        if not len(self.examples):
            raise UserError(
                f"All {len(examples)} training examples exceed max_passage_tokens={recipe.max_passage_tokens}, "
                f"max_question_tokens={recipe.max_question_tokens} or max_answer_tokens={recipe.max_answer_tokens} "
                f"(long_examples={recipe.long_examples!r}). Increase these limits."
            )
        if not config.model.null_token and (examples["start"] < 0).any():
            raise UserError(f"Study {config.study} has unanswerable questions. Set `null_token: true` for it.")
        self.steps_per_epoch = math.ceil(len(self.examples) / recipe.batch_size)
        self.total_steps = math.ceil(self.steps_per_epoch * recipe.epochs)
        self.total_steps = min(self.total_steps, recipe.max_steps or self.total_steps)

        torch.manual_seed(seed)
        self.model = Reader(config.model, corpus.vectors.shape[1]).to(context.device)
        self.optimizer = create_optimizer(self.model, recipe, context.bfloat16)
        self.loader = DeviceBatchLoader(corpus, context.device)
        self.predictor = Predictor(self.model, self.loader, context, compute_span_limit(recipe, kept))
        self._epoch: tuple[int, list[np.ndarray]] = (-1, [])

    def get_buffers(self) -> dict[str, Tensor]:
        """The model's state besides its parameters, such as running statistics, by stored key."""
        return {f"buffer.{name}": buffer for name, buffer in self.model.named_buffers()}

    def get_state(self) -> dict[str, Tensor]:
        """The live tensors that a step changes, by stored key. Copy into them to restore a state."""
        return self.optimizer.state | self.get_buffers()

    def get_next_examples(self) -> np.ndarray:
        epoch, index = divmod(self.step_count, self.steps_per_epoch)
        if epoch != self._epoch[0]:
            self._epoch = epoch, plan_epoch_batches(self.examples, self.recipe, self.seed, epoch)
        return self._epoch[1][index]

    def step(self, examples: np.ndarray) -> Tensor:
        """Queue one step and return its loss, still on the device. The host builds later batches while it runs."""
        loss = self._step_runner(self._make_step_arrays(examples))
        self.step_count += 1
        if self.step_count % _RELEASE_INTERVAL_STEPS == 0 and self.context.device.type == "cpu":
            release_memory()
        return loss

    def warm_up(self) -> StepRunner:
        """Compile or load the kernels now, so that the first step's time does not include it."""
        return self._step_runner

    @cached_property
    def _step_runner(self) -> StepRunner:
        random_state = self.context.get_random_state()
        runner = self.context.compile_step(self._run_step, self._run_trial_step, self.model)
        self.context.set_random_state(random_state)
        return runner

    def _run_trial_step(self) -> None:
        saved = {key: tensor.clone() for key, tensor in self.get_state().items()}
        try:
            self._run_step(self.context.send_arrays(self._make_step_arrays(self.examples[:2])))
        finally:
            for key, tensor in self.get_state().items():
                tensor.copy_(saved[key])

    def _make_step_arrays(self, examples: np.ndarray) -> dict[str, np.ndarray]:
        null_token, sizing = self.model.config.null_token, self.context.training_sizing
        batch = make_batch(self.loader.corpus, examples, null_token, sizing=sizing)
        learning_rate = compute_learning_rate(self.recipe, self.step_count, self.steps_per_epoch, self.total_steps)
        return batch.to_arrays() | {"scalars": self.optimizer.pack_scalars(learning_rate, self.step_count + 1)}

    def _run_step(self, tensors: dict[str, Tensor]) -> Tensor:
        """The whole step on the device. It reads nothing from the host, so a CUDA graph can replay it."""
        with self.context.configure_kernels():
            inputs = self.loader.load_inputs({name: tensor for name, tensor in tensors.items() if name != "scalars"})
            with self.context.autocast():
                loss = compute_span_loss(self.model(inputs), inputs.answers)
            gradients = torch.autograd.grad(loss, self.optimizer.parameters, materialize_grads=True)
            self.optimizer.apply_gradients(gradients, tensors["scalars"])
        return loss.detach()
