"""Refusing the names in params.yaml that refer to nothing."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

from qa.config.params import Overrides, Params, raise_config_error
from qa.errors import format_suggestion

# These names are known to be spelt correctly, so the entries that refer to them may outlive their variants.
BUILT_IN_VARIANTS = frozenset(
    {
        *("baseline", "char_single", "char_multi", "char_deep", "word_dropout", "word_dropout_heavy"),
        *("self_attention", "pointnet", "pointnet_primed", "self_attention_word_dropout"),
        *("basic", "basic_char", "basic_lstm", "bidaf", "bidaf_char", "bidaf_modeling", "bidaf_modeling_char"),
        *("answer_pointer", "best_squad1", "one_epoch_squad1", "best_squad2"),
    }
)
_MISSPELLING_SIMILARITY = 0.9


def check_references(params: Params, variants: Collection[str]) -> None:
    """`variants` includes the generated ones."""
    for key, name in _list_variant_references(params):
        if name is not None and name not in {*variants, *params.variants, *BUILT_IN_VARIANTS}:
            raise_config_error(
                key,
                f"there is no variant `{name}`. {format_suggestion(name, variants)} "
                f"To remove a variant and keep the entries that name it, write `{name}: null` under `variants`.",
            )
    used_names = {value for values in _list_settings(params) for value in values.values() if isinstance(value, str)}
    used_names |= {
        level for levels in (params.cross.model_extra or {}).values() for level in levels if isinstance(level, str)
    }
    used_names |= {str(name) for values in _list_settings(params) for name in _as_list(values.get("extra_tests"))}
    used_names |= {name for system in params.systems.values() for name in system.predictions}
    for title, profile in params.profiles.items():
        for name in profile.char_cnns.keys() - used_names - params.char_cnns.keys():
            _reject_misspelt_override(f"profiles.{title}.char_cnns", name, params.char_cnns)
    for name in params.files.keys() - used_names - params.sources.keys():
        _reject_misspelt_override("files", name, params.sources)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _reject_misspelt_override(section: str, name: str, overridable_names: Collection[str]) -> None:
    """An unused entry is allowed, since `dvc exp run -S` may select it, unless it nearly names one to override."""
    for match in get_close_matches(name, overridable_names, 1, _MISSPELLING_SIMILARITY):
        raise_config_error(f"{section}.{name}", f"nothing uses it. Did you mean `{match}`? If not, rename it.")


def _list_variant_references(params: Params) -> Iterator[tuple[str, str | None]]:
    yield from ((f"studies.{name}.baseline", study.baseline) for name, study in params.studies.items())
    for title, profile in params.profiles.items():
        yield from ((f"profiles.{title}.variants.{name}", name) for name in profile.variants)
    for index, claim in enumerate(params.claims):
        yield from ((f"claims.{index}.variant", claim.variant), (f"claims.{index}.than", claim.than))
        yield from ((f"claims.{index}.exceeds", name) for name in claim.exceeds)
    yield from ((f"systems.{name}.than", system.than) for name, system in params.systems.items())
    yield from ((f"published.{index}.variant", entry.variant) for index, entry in enumerate(params.published))


def _list_settings(params: Params) -> Iterator[dict[str, Any]]:
    entries: list[Overrides] = [*params.studies.values(), *params.profiles.values()]
    for profile in params.profiles.values():
        entries += profile.studies.values()
        yield from profile.variants.values()
    yield from (values for entry in entries for values in (entry.data, entry.settings))
    yield from params.get_enabled_variants().values()
