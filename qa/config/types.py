"""The value types and the base class of every config."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Number = Annotated[float, BeforeValidator(_reject_boolean)]
PositiveFloat = Annotated[Number, Field(gt=0)]
Probability = Annotated[Number, Field(ge=0, lt=1)]
NonNegativeInt = Annotated[int, BeforeValidator(_reject_boolean), Field(ge=0)]
PositiveInt = Annotated[NonNegativeInt, Field(ge=1)]


def omit_default(default: Any) -> Any:
    """Declare a field that is stored only where it differs from `default`, so files without it keep their bytes."""
    return Field(default=default, exclude_if=lambda value: value == default)


ENGLISH = "en"
# A language code of spaCy. The default is not stored, so it changes no fingerprint.
Language = Annotated[str, Field(pattern="^[a-z]{2,3}$", exclude_if=lambda code: code == ENGLISH)]


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
