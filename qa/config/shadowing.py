"""Finding the edits to params.yaml, since the last commit, that another key overrides."""

import logging
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, YAMLError

from qa.config.overrides import TaggedOverrides, list_ancestors, resolve_study_overrides, resolve_variant_overrides
from qa.config.params import Params
from qa.errors import UserError
from qa.paths import PARAMS

logger = logging.getLogger(__name__)


def check_shadowed_edits(params: Params, profile: str) -> None:
    """An experiment is refused, since its results would carry a value that no run used. Otherwise this warns."""
    try:
        committed = subprocess.run(["git", "show", f"HEAD:./{PARAMS}"], capture_output=True, check=True).stdout
        before = Params.model_validate(YAML(typ="safe", pure=True).load(committed))
    except (OSError, subprocess.CalledProcessError, ValueError, YAMLError):
        return
    messages = [
        f"params.yaml: {key}: the new value has no effect with `profile: {profile}`. Set `{effective_key}` instead."
        for key, effective_key in find_shadowed_edits(before, params, profile).items()
    ]
    if messages and "DVC_EXP_BASELINE_REV" in os.environ:
        raise UserError("\n".join([*messages, "If the edit is for another profile, commit it first."]))
    for message in messages:
        logger.warning(message)


def find_shadowed_edits(before: Params, after: Params, profile: str) -> dict[str, str]:
    """Map each edited key that takes no effect to the key that does, unless that one was edited too."""
    old_values = {key: value for key, value, _ in _list_keys(before, profile)}
    keys = list(_list_keys(after, profile))
    old_entries = {*before.studies, *before.variants, *before.profiles}
    new_entries = {*after.studies, *after.variants, *after.profiles} - old_entries
    edited = {key for key, value, _ in keys if old_values.get(key, ...) != value}
    return {
        key: effective_keys[0]
        for key, _, effective_keys in keys
        if key in edited and effective_keys and edited.isdisjoint(effective_keys)
        if new_entries.isdisjoint(key.split(".")[:-1])
    }


def _list_keys(params: Params, profile: str) -> Iterator[tuple[str, Any, list[str]]]:
    """Yield each setting's key and value, with the keys that decide that setting wherever it could apply."""
    if profile not in params.profiles:
        return
    active_profiles, variants = list_ancestors("profiles", params.profiles, profile), params.get_enabled_variants()

    def list_entries(prefix: str, values: dict[str, Any], scopes: list[TaggedOverrides]) -> Iterator[Any]:
        for name, value in values.items():
            yield f"{prefix}.{name}", value, [scope[name][1] for scope in scopes if name in scope]

    for part in ("settings", "data"):
        resolved = {study: resolve_study_overrides(params, profile, study, part) for study in params.studies}
        for study, entry in params.studies.items():
            yield from list_entries(f"studies.{study}.{part}", getattr(entry, part), [resolved[study]])
        for title, overrides in params.profiles.items():
            yield from list_entries(f"profiles.{title}.{part}", getattr(overrides, part), list(resolved.values()))
            for study, values in overrides.studies.items():
                prefix = f"profiles.{title}.studies.{study}.{part}"
                yield from list_entries(prefix, getattr(values, part), [resolved.get(study, {})])
    for variant, settings in variants.items():
        scopes = [resolve_variant_overrides(params, profile, variant)]
        yield from list_entries(f"variants.{variant}", settings, scopes)
        for title, overrides in params.profiles.items():
            yield from list_entries(f"profiles.{title}.variants.{variant}", overrides.variants.get(variant, {}), scopes)

    presets = {"char_cnns": params.char_cnns}
    presets |= {f"profiles.{title}.char_cnns": params.profiles[title].char_cnns for title in active_profiles}
    owners = {name: prefix for prefix, entries in presets.items() for name in entries}
    for prefix, entries in presets.items():
        for name, preset in entries.items():
            yield from ((f"{prefix}.{name}.{k}", value, [f"{owners[name]}.{name}.{k}"]) for k, value in preset)
