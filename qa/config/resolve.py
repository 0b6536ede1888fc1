"""Merges the study, the profile and a variant's ancestors into one config per variant."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

from pydantic import BaseModel

from qa.config.comparisons import resolve_claims, resolve_published, resolve_systems
from qa.config.data import LEARNED_WORDS, RANKED_WORDS, DataConfig, DataSettings, HeldOut, Source
from qa.config.expansion import Derivation, list_cells, list_removals
from qa.config.grid import Cell, Grid, Study, Variant
from qa.config.overrides import (
    TaggedOverrides,
    get_study_note,
    resolve_char_cnns,
    resolve_study_overrides,
    resolve_variant_overrides,
    tag_overrides,
)
from qa.config.params import Params, raise_config_error, validate_choice, validate_config
from qa.config.references import check_references
from qa.config.run import SETTINGS, ModelConfig, RunConfig, TrainingConfig
from qa.config.search_space import resolve_tuning
from qa.config.tuning import Tuning
from qa.errors import format_suggestion
from qa.files import write_json
from qa.paths import ProjectPaths, resolve_local_path

_MAX_ANCESTORS = 100


@dataclass(frozen=True)
class Plan:
    grid: Grid
    runs: dict[str, RunConfig]  # by variant
    data: dict[str, DataConfig | None]  # by study; None where no variant needs it

    def save(self) -> None:
        paths = ProjectPaths(self.grid.profile)
        write_json(paths.grid, self.grid.model_dump(mode="json"))
        for variant, run in self.runs.items():
            write_json(paths.get_variant_config_path(variant), run.model_dump(mode="json"))
        for study, data in self.data.items():
            write_json(paths.get_data_config_path(study), data and data.model_dump(mode="json"))


def resolve_plan(params: Params, profile: str | None = None) -> Plan:
    profile = validate_choice("profile", profile or params.profile, params.profiles, "profile")
    _check_keys(params)
    variants, changes = {}, {}
    for name in params.get_enabled_variants():
        variants[name], changes[name] = _resolve_variant(params, profile, name)
    if not variants:
        raise_config_error("variants", "every entry is null. Keep at least one variant.")
    cells = _generate_variants(params, profile, variants, changes)
    check_references(params, variants)
    all_variants, variants = variants, _select_variants(params, variants, cells)
    trained = {(name, seed) for name, v in variants.items() for seed in params.seeds[: 1 if v.standalone else None]}

    used = [study for study in params.studies if any(v.study == study for v in variants.values())]
    data = {study: _build_data_config(params, profile, study) for study in used}

    def build_config(name: str, overrides: TaggedOverrides) -> RunConfig:
        config = _build_run_config(params, profile, all_variants[name].study, changes[name] | overrides)
        _check_data_limits(name, config, data[config.study])
        return config

    runs = {name: build_config(name, {}) for name in variants}
    tunings = {study: resolve_tuning(params, profile, study, all_variants, cells, build_config) for study in used}
    grid = Grid(
        profile=profile,
        seeds=params.seeds,
        studies={study: _resolve_study(params, profile, study, tunings[study]) for study in used},
        variants=variants,
        declared_variants=all_variants if all_variants != variants else {},
        cells=cells,
        left_out=[run for run in product(params.variants, params.seeds) if run not in trained],
        claims=list(resolve_claims(params, all_variants)),
        published=list(resolve_published(params, variants)),
        systems=dict(resolve_systems(params)),
        evaluation=params.evaluation,
        tensorboard=params.tensorboard,
    )
    return Plan(grid, runs, {study: data.get(study) for study in params.studies})


def _check_data_limits(variant: str, config: RunConfig, data: DataConfig) -> None:
    if data.has_vectors and getattr(config.model, "tuned_words", 0) > RANKED_WORDS:
        raise_config_error(f"variants.{variant}.tuned_words", f"should be at most {RANKED_WORDS} with `vectors`.")
    if (char_cnn := getattr(config.model, "char_cnn", None)) and char_cnn.receptive_field > data.word_characters:
        raise_config_error(
            f"variants.{variant}.char_cnn",
            f"spans more than a word's {data.word_characters} characters. Narrow `widths`.",
        )


def _check_keys(params: Params) -> None:
    """In every profile, so that a misspelt key is reported before its profile is used."""
    checks: list[tuple[TaggedOverrides, Collection[str]]] = [
        (tag_overrides(f"variants.{n}", v), {*SETTINGS, "study", "parent", "standalone", "title"})
        for n, v in params.get_enabled_variants().items()
    ]
    for name, profile in params.profiles.items():
        for study in profile.studies:
            validate_choice(f"profiles.{name}.studies", study, params.studies, "study")
        checks += [(tag_overrides(f"profiles.{name}.variants.{n}", v), SETTINGS) for n, v in profile.variants.items()]
        for study in params.studies:
            checks.append((resolve_study_overrides(params, name, study, "settings"), SETTINGS))
            checks.append((resolve_study_overrides(params, name, study, "data"), set(DataSettings.model_fields)))
    for tagged, known in checks:
        for name, (_, key) in tagged.items():
            if name not in known:
                rates = "Use `word_dropout` or `layer_dropout`."
                raise_config_error(
                    key, f"unknown key. {rates if name == 'dropout' else format_suggestion(name, known)}"
                )


def _build_config[Model: BaseModel](model: type[Model], tagged: TaggedOverrides, default_key: str) -> Model:
    values = {name: value for name, (value, _) in tagged.items() if name in model.model_fields}
    origins = {name: key for name, (_, key) in tagged.items()}
    return validate_config(
        model, values, lambda path: ".".join([origins.get(path[0], f"{default_key}.{path[0]}"), *path[1:]])
    )


def _find_baseline(params: Params, study: str) -> str:
    roots = (
        name
        for name, entry in params.get_enabled_variants().items()
        if entry.get("study") == study and not entry.get("parent")
    )
    return params.studies[study].baseline or next(roots, "")


def _resolve_variant(
    params: Params, profile: str, name: str, children: tuple[str, ...] = ()
) -> tuple[Variant, TaggedOverrides]:
    key, overrides = f"variants.{name}", resolve_variant_overrides(params, profile, name)
    study, parent, title = (overrides.pop(field, (None,))[0] for field in ("study", "parent", "title"))
    if len(children) > _MAX_ANCESTORS:
        raise_config_error(f"variants.{children[0]}", f"has more than {_MAX_ANCESTORS} ancestors. Shorten its chain.")
    if name in children:
        raise_config_error(f"{key}.parent", f"leads in a circle: {' → '.join([*children, name])}. Remove one `parent`.")
    if parent is None and study is not None:
        validate_choice(f"{key}.study", study, params.studies, "study")
    if parent is not None:
        validate_choice(f"{key}.parent", parent, params.get_enabled_variants(), "variant")
        parent_variant, inherited = _resolve_variant(params, profile, parent, (*children, name))
        if study not in (None, parent_variant.study):
            raise_config_error(
                f"{key}.study", f"its parent `{parent}` belongs to `{parent_variant.study}`. Remove `study`."
            )
    elif study is None:
        raise_config_error(key, f"needs a `parent` or a `study`. The studies are: {', '.join(params.studies)}.")
    elif (parent := _find_baseline(params, study)) in params.get_enabled_variants() and parent != name:
        parent_variant, inherited = _resolve_variant(params, profile, parent, (*children, name))
        if parent_variant.study != study:
            raise_config_error(
                f"studies.{study}.baseline", f"`{parent}` belongs to `{parent_variant.study}`. Name one of this study."
            )
    else:
        parent, parent_variant, inherited = None, Variant(study=study, parent=None), {}
    standalone, where = overrides.pop("standalone", (parent_variant.standalone, key))
    if not isinstance(standalone, bool):
        raise_config_error(where, f"should be true or false; got {standalone!r}.")
    compared = None if standalone or parent_variant.standalone else parent
    variant = Variant(study=parent_variant.study, parent=compared, standalone=standalone, title=str(title or ""))
    return variant, inherited | overrides


def _select_variants(params: Params, variants: dict[str, Variant], cells: list[Cell]) -> dict[str, Variant]:
    """What `only` keeps. A variant whose parent it leaves out is compared with nothing."""
    for name in params.only:
        validate_choice(
            "only", name, {*variants, *(variant.study for variant in variants.values())}, "study or variant"
        )
    selected = {*params.only, *(cell.variant for cell in cells if cell.base in params.only)}
    kept = {
        n: v for n, v in variants.items() if not params.only or n in selected or {v.study, v.base} & set(params.only)
    }
    return {n: v if v.parent in kept else v.model_copy(update={"parent": None}) for n, v in kept.items()}


def _generate_variants(
    params: Params, profile: str, variants: dict[str, Variant], changes: dict[str, TaggedOverrides]
) -> list[Cell]:
    """Add those of `cross` and `leave_one_out` to `variants` and `changes`, and return the cells of `cross`."""
    declared_names, cells = list(variants), []

    @cache
    def get_config(name: str) -> RunConfig:
        return _build_run_config(params, profile, variants[name].study, changes[name])

    def add_variant(base: str, derivation: Derivation, parent: str | None = None) -> str:
        """Return its name, or that of a variant with the same settings, whose runs it then shares."""
        study, overrides = variants[base].study, changes[base] | derivation.overrides
        config = _build_run_config(params, profile, study, overrides)
        for name, variant in variants.items():
            is_compatible = variant.study == study and not variant.standalone and parent in (None, variant.parent)
            if is_compatible and get_config(name) == config:
                return name
        name, title = f"{base}+{derivation.suffix}", f"{variants[base].title or base}, {derivation.description}"
        variants[name], changes[name] = Variant(study=study, parent=parent, base=base, title=title), overrides
        return name

    for base in params.leave_one_out:
        validate_choice("leave_one_out", base, declared_names, "variant")
        complete = add_variant(base, Derivation("complete", "complete", {})) if variants[base].standalone else base
        for removal in list_removals(get_config(base)):
            add_variant(base, removal, parent=complete)
    combinations = list(list_cells(params))
    for base in params.cross.base:
        validate_choice("cross.base", base, declared_names, "variant")
        own = [
            Cell(base=base, levels=levels, variant=add_variant(base, d)) for levels, d in combinations if d.overrides
        ]
        if len({cell.variant for cell in own}) < len(own):
            raise_config_error("cross", f"two levels of an axis give `{base}` the same settings. Remove one.")
        cells += own
    return cells


def _build_run_config(params: Params, profile: str, study: str, changes: TaggedOverrides) -> RunConfig:
    tagged = resolve_study_overrides(params, profile, study, "settings") | changes
    data = resolve_study_overrides(params, profile, study, "data")
    vectors, vectors_key = data.get("vectors", (None, f"studies.{study}.data"))
    if vectors in (None, "none") and not data.get("synthetic", (None,))[0]:
        tagged.setdefault("tuned_words", (LEARNED_WORDS, vectors_key))
    if tagged.get("word_dropout", (0,))[0] == "dropout":
        tagged["word_dropout"] = params.dropout, "dropout"
    preset, key = tagged.get("char_cnn", (None, ""))
    if preset is not None and not isinstance(preset, dict):
        presets = {"none": None} | resolve_char_cnns(params, profile)
        tagged["char_cnn"] = presets[validate_choice(key, preset, presets, "entry of `char_cnns` called")], key
    default_key = f"studies.{study}.settings"
    return RunConfig(
        study=study,
        model=_build_config(ModelConfig, tagged, default_key),
        recipe=_build_config(TrainingConfig, tagged, default_key),
    )


def _build_data_config(params: Params, profile: str, study: str) -> DataConfig:
    tagged = resolve_study_overrides(params, profile, study, "data")
    settings = _build_config(DataSettings, tagged, f"studies.{study}.data")
    roles = {} if settings.synthetic else {r: getattr(settings, r) for r in ("train", "dev", "test", "vectors")}
    held_out = {role: value for role, value in roles.items() if isinstance(value, HeldOut)}
    if "test" in held_out and held_out["test"].taken_from == "test":
        raise_config_error(
            f"{tagged['test'][1]}.taken_from", "`test` cannot be taken from itself. Take it from `train`."
        )
    names = {role: name for role, name in roles.items() if role not in held_out and name is not None}
    if settings.dev == settings.test and "dev" in names:
        raise_config_error(
            tagged["dev"][1], "is the same as `test`, which must stay held out. Take `dev` from `train`."
        )
    extra_tests = [] if settings.synthetic else settings.extra_tests
    for name in {"train", "dev", "test"}.intersection(extra_tests):
        raise_config_error(tagged["extra_tests"][1], f"`{name}` is the name of a split. Give its file another name.")
    return DataConfig(
        sources={role: _resolve_source(params, tagged[role][1], name) for role, name in names.items()},
        held_out=held_out,
        synthetic=settings.synthetic,
        unanswerable=bool(settings.synthetic) and _build_run_config(params, profile, study, {}).model.null_token,
        lowercase=settings.lowercase,
        word_characters=settings.word_characters,
        language=settings.language,
        skip_invalid_rows=settings.skip_invalid_rows,
        extra_tests={name: _resolve_source(params, tagged["extra_tests"][1], name) for name in extra_tests},
    )


def _resolve_source(params: Params, key: str, name: str) -> Source:
    validate_choice(key, name, {*params.sources, *params.files}, "entry of `sources` or `files` called")
    listed = params.sources.get(name)
    if listed and name not in params.files:
        if not (listed.is_url or listed.sha256):
            raise_config_error(
                f"sources.{name}", "a local path needs its `sha256`. Or list it under `files`, which DVC watches."
            )
        return listed
    return Source(location=params.files[name], member=listed.member if listed else None)


def check_files(params: Params, plan: Plan) -> None:
    """Refuse a local source that is not there."""
    needed = [
        source for data in plan.data.values() if data for source in (*data.sources.values(), *data.extra_tests.values())
    ]
    paths = {f"files.{name}": path for name, path in params.files.items()} | {
        f"sources.{name}.location": source.location
        for name, source in params.sources.items()
        if source in needed and not source.is_url
    }
    for key, path in paths.items():
        if not resolve_local_path(path).exists():
            raise_config_error(
                key, f"there is no file {path}. Give its full path, or its path from the project's directory."
            )


def _resolve_study(params: Params, profile: str, name: str, tuning: Tuning | None) -> Study:
    entry = params.studies[name]

    def get_values(profile: str | None) -> dict[str, Any]:
        parts = (resolve_study_overrides(params, profile, name, part) for part in ("data", "settings"))
        return {key: value for tagged in parts for key, (value, _) in tagged.items()}

    declared = get_values(None)
    departures = {
        key: (declared.get(key), value) for key, value in get_values(profile).items() if value != declared.get(key)
    }
    if entry.like:  # it takes the other study's settings as the profile has them, so those are its own
        departures = {k: pair for k, pair in departures.items() if k in entry.data or k in entry.settings}
    note = get_study_note(params, profile, name)
    return Study(
        title=entry.title or name,
        baseline=_find_baseline(params, name),
        departures=departures,
        note=note,
        margin=entry.margin,
        citation=entry.citation,
        tuning=tuning,
    )
