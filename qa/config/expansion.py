"""The variants that `cross` and `leave_one_out` generate."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any
from urllib.parse import quote

from qa.config.overrides import TaggedOverrides, tag_overrides
from qa.config.params import Params, raise_config_error
from qa.config.run import LAYER_SETTINGS, SETTINGS, ModelConfig, RunConfig
from qa.errors import format_suggestion

MAX_CELLS = 1000
# The value that removes each component of the reader and the recipe. A layer's is its default.
_DISABLED_VALUES = {
    **dict.fromkeys(("highway_layers", "modeling_layers", "layer_dropout", "ema"), 0),
    **dict.fromkeys(("dot_product_start", "sequence_dropout"), False),
    **{
        k: ModelConfig.model_fields[k].get_default(call_default_factory=True)
        for keys in LAYER_SETTINGS.values()
        for k in keys
    },
}


@dataclass(frozen=True)
class Derivation:
    """A change to a base variant."""

    suffix: str  # of its name
    description: str  # follows the base's display name
    overrides: TaggedOverrides


def list_cells(params: Params) -> Iterator[tuple[dict[str, Any], Derivation]]:
    """Yield each combination's levels on the axes that vary. An empty axis keeps the base's value."""
    axes = {axis: levels for axis, levels in (params.cross.model_extra or {}).items() if levels}
    for axis in (params.cross.model_extra or {}).keys() - SETTINGS:
        raise_config_error(f"cross.{axis}", f"is not a setting. {format_suggestion(axis, SETTINGS)}")
    varied = [axis for axis, levels in axes.items() if len(levels) > 1]
    if varied and not params.cross.base:
        raise_config_error("cross.base", "is empty, so nothing would be crossed. Name a variant, such as [baseline].")
    for count, levels in enumerate(product(*axes.values()), 1):
        if count * len(params.cross.base) > MAX_CELLS:
            raise_config_error("cross", f"has more than {MAX_CELLS:,} cells. Remove levels or axes.")
        selected = dict(zip(axes, levels, strict=True))
        terms = [f"{axis}={format_level(selected[axis])}" for axis in varied or axes]
        derivation = Derivation(
            "+".join(quote(t, safe="=") for t in terms), ", ".join(terms), tag_overrides("cross", selected)
        )
        yield {axis: selected[axis] for axis in varied}, derivation


def list_removals(config: RunConfig) -> Iterator[Derivation]:
    """Yield the removal of each component that `config` has."""
    for key, disabled in _DISABLED_VALUES.items():
        if getattr(config.model if key in ModelConfig.model_fields else config.recipe, key) != disabled:
            yield Derivation(f"no_{key}", f"without {key}", {key: (disabled, "leave_one_out")})


def format_level(level: Any) -> str:
    return level if isinstance(level, str) else json.dumps(level)
