"""Resolves the claims, the published figures and the outside systems of params.yaml."""

from collections.abc import Iterator

from qa.config.grid import Claim, Published, System, Variant
from qa.config.params import Params, raise_config_error, validate_choice


def resolve_claims(params: Params, variants: dict[str, Variant]) -> Iterator[Claim]:
    """A claim about a variant that is not in the grid is kept: the report lists it as not run."""
    for index, claim in enumerate(params.claims):
        subject = variants.get(claim.variant)
        than = claim.than or (subject and subject.parent)
        if subject and than in variants and (than == claim.variant or variants[than].study != subject.study):
            raise_config_error(f"claims.{index}.than", "should name another variant of the same study.")
        if any(variants[name].standalone for name in (claim.variant, than, *claim.exceeds) if name in variants):
            raise_config_error(
                f"claims.{index}", "names a `standalone` variant, which has one seed and so gets no verdict."
            )
        for rival in filter(variants.__contains__, claim.exceeds):
            if subject and (rival == claim.variant or variants[rival].study != subject.study):
                raise_config_error(f"claims.{index}.exceeds", "should name other variants of the same study.")
        yield claim.model_copy(update={"than": than})


def resolve_published(params: Params, variants: dict[str, Variant]) -> Iterator[Published]:
    """Those of the grid's variants, so that removing a study and its sources needs no edit here."""
    pinned = {name: source.sha256 for name, source in params.sources.items() if source.sha256}
    for index, entry in enumerate(params.published):
        if entry.variant not in variants:
            continue
        validate_choice(
            f"published.{index}.test_set", entry.test_set, {"test", *params.sources, *params.files}, "test set called"
        )
        if entry.test_file is not None:
            validate_choice(
                f"published.{index}.test_file", entry.test_file, pinned, "entry of `sources` with a sha256 called"
            )
        yield entry.model_copy(update={"test_file": entry.test_file and pinned[entry.test_file]})


def resolve_systems(params: Params) -> Iterator[tuple[str, System]]:
    for name, system in params.systems.items():
        key = f"systems.{name}.predictions"
        paths = [
            params.files[validate_choice(key, n, params.files, "entry of `files` called")] for n in system.predictions
        ]
        if len(set(paths)) < len(paths):
            raise_config_error(key, "lists a file twice, which would hide its seed noise. Give one file per seed.")
        yield name, system.model_copy(update={"predictions": paths})
