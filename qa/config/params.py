"""The shape of params.yaml, and messages that name the invalid key."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from ruamel.yaml import YAML, YAMLError

from qa.config.data import Source
from qa.config.grid import DEFAULT_MARGIN, Claim, Evaluation, Published, System
from qa.config.model import CharCNN
from qa.config.run import SETTINGS
from qa.config.tuning import Tuning
from qa.config.types import PositiveFloat, Probability, StrictModel
from qa.errors import UserError, format_suggestion


def _require_distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("should not repeat a value")
    return values


def _reject_dots(name: str) -> str:
    if "." in name:
        raise ValueError("should have no dot, which DVC would read as a nested key")
    return name


# Names become file names, stage names and words of a shell command.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=80)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**32)]
Axis = Annotated[list[bool | int | float | str | None], AfterValidator(_require_distinct)]
Names = Annotated[list[str], AfterValidator(_require_distinct)]


class Overrides(StrictModel):
    data: dict[str, Any] = {}
    settings: dict[str, Any] = {}


class StudyEntry(Overrides):
    title: str = ""
    like: str | None = None  # the study that it starts from
    baseline: str | None = None  # by default its first variant
    margin: PositiveFloat = DEFAULT_MARGIN
    citation: str = ""  # of the work that it reproduces
    tuning: Tuning | None = None


class StudyOverrides(Overrides):
    note: str = ""  # a caveat for the report
    tuning: Tuning | None = None


class Profile(Overrides):
    like: str | None = None  # the profile that it starts from
    variants: dict[str, dict[str, Any]] = {}
    studies: dict[str, StudyOverrides] = {}
    char_cnns: dict[Name, CharCNN] = {}


class Cross(StrictModel):
    """Every other key is a setting, with its levels."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Axis] = Field(init=False)

    base: Names = []


class Params(StrictModel):
    profile: str
    seeds: Annotated[list[Seed], Field(min_length=1), AfterValidator(_require_distinct)]
    dropout: Probability
    only: list[str] = []
    variants: Annotated[dict[Name, dict[str, Any] | None], Field(min_length=1)]  # None removes one
    cross: Cross = Cross()
    leave_one_out: Names = []
    char_cnns: dict[Name, CharCNN] = {}
    studies: dict[Name, StudyEntry]
    profiles: dict[Name, Profile]
    evaluation: Evaluation = Evaluation()
    tensorboard: bool = False
    files: dict[Annotated[Name, AfterValidator(_reject_dots)], str]
    sources: dict[Name, Source] = {}
    claims: list[Claim] = []
    published: list[Published] = []
    systems: dict[Name, System] = {}

    def get_enabled_variants(self) -> dict[str, dict[str, Any]]:
        return {name: entry for name, entry in self.variants.items() if entry is not None}


def read_params(path: Path) -> Params:
    try:
        # DVC's own parser (YAML 1.2), so that both read `1e-05` and `no` alike.
        content = YAML(typ="safe", pure=True).load(path)
    except FileNotFoundError as error:
        raise UserError(f"There is no {path} here. Run this in the project's directory.") from error
    except RecursionError as error:
        raise UserError(f"{path} is nested too deeply.") from error
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    return validate_config(Params, content, ".".join)


def raise_config_error(key: str, problem: str) -> NoReturn:
    raise UserError(f"params.yaml: {key}: {problem}")


def validate_choice(key: str, name: Any, choices: Iterable[str], kind: str) -> str:
    if not isinstance(name, str) or name not in choices:
        raise_config_error(key, f"there is no {kind} `{name}`. {format_suggestion(name, choices)}")
    return name


def validate_config[Model: BaseModel](
    model: type[Model], content: Any, locate: Callable[[Sequence[str]], str]
) -> Model:
    """`locate` maps a path within `content` into its key in params.yaml."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key is the likely cause of a missing one, and in a union the deepest match is the one meant.
        problems = sorted(error.errors(), key=lambda e: (e["type"] != "extra_forbidden", -len(e["loc"])))
    schema = model.model_json_schema()
    kinds = schema.get("$defs", {})
    problem = problems[0]
    path = [str(part) for part in problem["loc"] if part not in kinds and "[" not in str(part) and part != "str"]
    key = locate(path) or "the top level"
    if problem["type"] == "extra_forbidden":
        known = _list_schema_keys(schema, path[:-1], kinds)
        if "settings" in known and path[-1] in SETTINGS:
            raise_config_error(key, "unknown key. Move it under `settings`.")
        raise_config_error(key, f"unknown key. {format_suggestion(path[-1], known)}")
    if problem["type"] == "missing":
        raise_config_error(key, "is missing. Add it; docs/parameters.md describes it.")
    if "[key]" in problem["loc"] and problem["type"] != "value_error":
        raise_config_error(key, "a name should be text of at most 80 letters, digits and _ . - characters. Rename it.")
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    raise_config_error(key, f"{message}; got {problem['input']!r}.")


def _list_schema_keys(schema: Any, path: Sequence[str], definitions: dict[str, Any]) -> set[str]:
    """Return the keys that the JSON schema `schema` allows at `path`."""
    if not isinstance(schema, dict):
        return set()
    if "$ref" in schema:
        return _list_schema_keys(definitions[schema["$ref"].rpartition("/")[2]], path, definitions)
    if "anyOf" in schema:
        return {key for option in schema["anyOf"] for key in _list_schema_keys(option, path, definitions)}
    if not path:
        return set(schema.get("properties", ()))
    children = [schema.get("properties", {}).get(path[0]), schema.get("items"), schema.get("additionalProperties")]
    children += schema.get("patternProperties", {}).values()
    return _list_schema_keys({"anyOf": children}, path[1:], definitions)
