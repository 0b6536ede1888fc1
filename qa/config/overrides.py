"""Which entry of params.yaml takes precedence for a setting."""

from collections.abc import Mapping
from typing import Any

from qa.config.model import CharCNN
from qa.config.params import Overrides, Params, Profile, StudyEntry, raise_config_error, validate_choice

TaggedOverrides = dict[str, tuple[Any, str]]  # setting → (its value, the key in params.yaml that set it)
_QUESTIONS = ("train", "dev", "test", "extra_tests", "synthetic")
_OWN_DATA_SETTINGS = {"max_span_tokens": "auto", "max_answer_tokens": None}  # the inherited limits suit SQuAD only


def tag_overrides(key: str, values: dict[str, Any]) -> TaggedOverrides:
    return {name: (value, f"{key}.{name}") for name, value in values.items()}


def resolve_study_overrides(params: Params, profile: str | None, study: str, part: str) -> TaggedOverrides:
    """A study's `data` or `settings` under a profile, or as the study itself has them.

    A profile's top entries override the studies that are like no other. So what a user's own study says stands.
    """
    tagged: TaggedOverrides = {}
    for index, name in enumerate(list_ancestors("studies", params.studies, study)):
        values = getattr(params.studies[name], part)
        if "train" in values:  # its own questions, so not the other study's dev and test
            tagged = {setting: entry for setting, entry in tagged.items() if setting not in _QUESTIONS}
        if index and part == "settings" and "train" in params.studies[name].data:
            tagged |= tag_overrides(f"studies.{name}.settings", _OWN_DATA_SETTINGS)
        tagged |= tag_overrides(f"studies.{name}.{part}", values)
        for title in list_ancestors("profiles", params.profiles, profile):
            entry = params.profiles[title]
            tagged |= tag_overrides(f"profiles.{title}.{part}", {} if index else getattr(entry, part))
            tagged |= tag_overrides(
                f"profiles.{title}.studies.{name}.{part}", getattr(entry.studies.get(name, Overrides()), part)
            )
    return tagged


def resolve_variant_overrides(params: Params, profile: str, variant: str) -> TaggedOverrides:
    """Without its ancestors'."""
    tagged = tag_overrides(f"variants.{variant}", params.get_enabled_variants()[variant])
    for title in list_ancestors("profiles", params.profiles, profile):
        tagged |= tag_overrides(
            f"profiles.{title}.variants.{variant}", params.profiles[title].variants.get(variant, {})
        )
    return tagged


def get_study_note(params: Params, profile: str, study: str) -> str:
    entries = (
        params.profiles[title].studies.get(study) for title in list_ancestors("profiles", params.profiles, profile)
    )
    return " ".join(entry.note for entry in entries if entry and entry.note)


def resolve_char_cnns(params: Params, profile: str) -> dict[str, CharCNN]:
    presets = dict(params.char_cnns)
    for title in list_ancestors("profiles", params.profiles, profile):
        presets |= params.profiles[title].char_cnns
    return presets


def list_ancestors(kind: str, entries: Mapping[str, Profile | StudyEntry], name: str | None) -> list[str]:
    """An entry after those that it is `like`."""
    names: list[str] = []
    while name is not None:
        if name in names:
            raise_config_error(f"{kind}.{name}.like", "leads in a circle. Remove one `like`.")
        names.insert(0, name)
        if (like := entries[name].like) is not None:
            validate_choice(f"{kind}.{name}.like", like, entries, f"entry of `{kind}` called")
        name = like
    return names
