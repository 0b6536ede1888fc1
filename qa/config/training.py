"""The settings of training. An optimizer can add its own, in its file in qa/training/optimizers."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from qa.config.plugins import METRICS, OPTIMIZERS
from qa.config.types import PositiveFloat, PositiveInt, Probability, StrictModel


class BaseTrainingConfig(StrictModel):
    optimizer: Annotated[str, AfterValidator(OPTIMIZERS.validate_name)]
    learning_rate: PositiveFloat
    beta2: Probability = 0.999  # Adam's
    weight_decay: Probability = 0  # each step shrinks the weights by this times the learning rate
    schedule: Literal["constant", "exponential", "linear"]  # linear ends at zero
    epoch_decay: Annotated[PositiveFloat, Field(le=1)] = 1  # the exponential schedule's factor
    warmup: Probability = 0  # the share of the steps over which the rate rises from zero
    epochs: PositiveFloat
    max_steps: PositiveInt | None = None  # a shorter run, with the schedule fitted to it
    batch_size: PositiveInt
    bucketing: bool = True  # batch passages of similar length together
    clip_norm: PositiveFloat
    ema: Probability  # the decay of the averaged weights that are evaluated; 0 evaluates the raw ones
    device: Literal["auto", "cpu", "cuda"] = "auto"  # auto is CUDA where there is a usable GPU
    precision: Literal["auto", "float32"] = "auto"  # auto is bfloat16 where the hardware has it
    max_passage_tokens: PositiveInt  # the three limits apply to training only
    max_question_tokens: PositiveInt
    max_answer_tokens: PositiveInt | None = None
    long_examples: Literal["drop", "window"]
    unanswerable_repeats: Annotated[PositiveInt, Field(le=100)] = 1  # how often an epoch shows each such question
    evaluations_per_epoch: Annotated[PositiveFloat, Field(le=1000)] = 1
    # A metric on dev, without a tuned threshold; or best_f1, which is F1 at dev's best threshold.
    select_by: Annotated[str, AfterValidator(lambda name: METRICS.validate_name(name, "best_f1"))] = "f1"
    decoding: Literal["joint", "independent"]
    max_span_tokens: PositiveInt | Literal["auto"] = (
        "auto"  # of a jointly decoded answer; auto follows the training answers
    )
