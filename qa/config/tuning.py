"""A study's hyperparameter search: one space and one budget for all its compared variants."""

from typing import Annotated, Any, Self

from pydantic import Field, StrictFloat, StrictInt, model_validator

from qa.config.types import NonNegativeInt, StrictModel

MAX_TRIALS = 1000


class Range(StrictModel):
    """Both ends are included. Once resolved, they are integers if and only if the setting is."""

    low: StrictInt | StrictFloat
    high: StrictInt | StrictFloat
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high:
            raise ValueError("`low` should be below `high`")
        if self.log and self.low <= 0:
            raise ValueError("`low` should be above 0 with `log: true`")
        return self


class Tuning(StrictModel):
    trials: Annotated[NonNegativeInt, Field(le=MAX_TRIALS)]  # for each variant; 0 disables the search
    space: dict[str, Range | Annotated[list[Any], Field(min_length=2)]] = {}  # by setting: a range, or choices
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0  # of the sampler

    @model_validator(mode="after")
    def _validate_space(self) -> Self:
        if self.trials and not self.space:
            raise ValueError("needs a `space` with at least one setting")
        return self
