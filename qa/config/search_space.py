"""Resolves a study's `tuning`, and refuses a search space that would undo one of its comparisons."""

from collections.abc import Callable, Mapping
from typing import Any

from qa.config.grid import Cell, Variant
from qa.config.overrides import TaggedOverrides, list_ancestors
from qa.config.params import Params, raise_config_error
from qa.config.run import SETTINGS, RunConfig
from qa.config.tuning import Range, Tuning
from qa.errors import format_suggestion


def resolve_tuning(
    params: Params,
    profile: str,
    study: str,
    variants: Mapping[str, Variant],
    cells: list[Cell],
    build_config: Callable[[str, TaggedOverrides], RunConfig],
) -> Tuning | None:
    """`build_config` returns a variant's config with further overrides. Choices become the values that they name."""
    key, tuning = _find_tuning(params, profile, study)
    tuned = [name for name, variant in variants.items() if variant.study == study and not variant.standalone]
    if not (tuning and tuning.trials and tuned):
        return None
    configs = {name: build_config(name, {}) for name in tuned}
    space: dict[str, Range | list[Any]] = {}
    for setting, domain in tuning.space.items():
        setting_key = f"{key}.space.{setting}"
        if setting not in SETTINGS:
            raise_config_error(setting_key, f"is not a setting. {format_suggestion(setting, SETTINGS)}")
        if setting == "select_by":
            raise_config_error(setting_key, "is the score that trials are compared by, so it cannot be tuned.")
        if varying := _find_varying_variant(setting, configs, variants, cells):
            raise_config_error(
                setting_key, f"`{varying}` tests this setting, which tuning would override. Remove one of the two."
            )
        levels = [domain.low, domain.high] if isinstance(domain, Range) else domain
        values = [build_config(tuned[0], {setting: (level, setting_key)}).get_setting(setting) for level in levels]
        if isinstance(domain, Range) and any(type(value) not in (int, float) for value in values):
            raise_config_error(setting_key, "is not a number, so give a list of choices.")
        if any(value in values[:index] for index, value in enumerate(values)):
            raise_config_error(setting_key, "should not repeat a value.")
        space[setting] = Range(low=values[0], high=values[1], log=domain.log) if isinstance(domain, Range) else values
    return tuning.model_copy(update={"space": space})


def _find_tuning(params: Params, profile: str, study: str) -> tuple[str, Tuning | None]:
    """Return the entry that takes precedence, and its key."""
    entries: list[tuple[str, Tuning | None]] = []
    for name in list_ancestors("studies", params.studies, study):
        entries.append((f"studies.{name}.tuning", params.studies[name].tuning))
        for title in list_ancestors("profiles", params.profiles, profile):
            if overrides := params.profiles[title].studies.get(name):
                entries.append((f"profiles.{title}.studies.{name}.tuning", overrides.tuning))
    return next((entry for entry in reversed(entries) if entry[1]), entries[0])


def _find_varying_variant(
    setting: str, configs: Mapping[str, RunConfig], variants: Mapping[str, Variant], cells: list[Cell]
) -> str | None:
    pairs = [(name, variants[name].parent or variants[name].base) for name in configs]
    pairs += [(cell.variant, cell.base) for cell in cells if cell.variant in configs]
    differing = (
        name
        for name, other in pairs
        if other and other in configs and configs[name].get_setting(setting) != configs[other].get_setting(setting)
    )
    crossed = (cell.variant for cell in cells if cell.variant in configs and setting in cell.levels)
    return next(differing, None) or next(crossed, None)
