"""What the analysis needs to know: which runs exist, and which comparisons to make."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from qa.config.plugins import METRICS
from qa.config.tuning import Tuning
from qa.config.types import Number, PositiveFloat, StrictModel, omit_default
from qa.errors import UserError

DEFAULT_MARGIN = 1.0  # of equivalence, in points
_CURVE_MEASURES = ("early_f1", "early_loss", "loss")  # qa/analysis/measures.py defines them


class Claim(StrictModel):
    variant: str
    than: str | None = None  # by default the variant's parent
    expect: Literal["higher", "lower", "equivalent", "not_higher", "not_lower"]
    measure: Annotated[str, AfterValidator(lambda name: METRICS.validate_name(name, *_CURVE_MEASURES))] = "f1"
    size: Number | None = None  # the claimed difference, in the measure's unit
    test_size: bool = False  # whether an interval that excludes `size` contradicts the claim
    exceeds: list[str] = []  # variants whose effects, each against its own parent, this effect is claimed to exceed
    margin: PositiveFloat | None = None  # of equivalence; by default the study's, for a measure in points
    text: str = ""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        is_directional = self.expect in ("higher", "lower")
        if is_directional and self.size and (self.size > 0) != (self.expect == "higher"):
            raise ValueError(f"`size` is variant minus `than`, so its sign should agree with `{self.expect}`")
        if self.test_size and self.size is None:
            raise ValueError("`test_size` needs a `size`")
        if self.exceeds and not is_directional:
            raise ValueError("`exceeds` needs `expect: higher` or `expect: lower`")
        return self


class System(StrictModel):
    """Another system's predictions on a study's test questions."""

    than: str  # our variant to compare it with
    predictions: Annotated[list[str], Field(min_length=1)]  # one per seed: names of `files`, and in a grid their paths
    title: str = ""


class Published(StrictModel):
    variant: str  # ours, to set beside it
    system: str
    f1: Annotated[Number, Field(ge=0, le=100)]
    test_file: str | None = None  # what it was scored on: in params.yaml a source's name, in a grid its checksum
    test_set: str = omit_default("test")  # or one of the study's `extra_tests`, without which the entry is omitted
    measure: Literal["f1", "untuned_f1", "joint_f1"] = "f1"  # our score that is measured as theirs was
    differs: str = ""


class Evaluation(StrictModel):
    threshold: Literal["tuned"] | Number = "tuned"
    target_f1: PositiveFloat | None = None


class Variant(StrictModel):
    study: str
    parent: str | None  # what it is compared with
    standalone: bool = False  # trained with the first seed alone, and compared with nothing
    base: str | None = None  # the variant that `cross` or `leave_one_out` generated it from
    title: str = omit_default("")  # its display name


class Cell(StrictModel):
    """One combination of the crossed grid."""

    base: str
    levels: dict[str, bool | int | float | str | None]  # on each axis that varies
    variant: str  # whose runs it has: a generated one, or a declared one with the same settings


class Study(StrictModel):
    title: str
    baseline: str
    departures: dict[str, tuple[Any, Any]]  # setting → (the study's own value, this profile's)
    note: str = ""
    margin: float = omit_default(DEFAULT_MARGIN)
    citation: str = omit_default("")
    tuning: Tuning | None = omit_default(None)


class Grid(StrictModel):
    profile: str
    seeds: list[int]
    studies: dict[str, Study]
    variants: dict[str, Variant]
    # With `only`, the variants that params.yaml declares. They decide the multiplicity correction.
    declared_variants: dict[str, Variant] = omit_default({})
    cells: list[Cell] = omit_default([])
    left_out: list[tuple[str, int]]  # runs for which dvc.yaml has a stage, but which are not trained
    claims: list[Claim]
    published: list[Published] = []
    systems: dict[str, System] = omit_default({})
    evaluation: Evaluation
    tensorboard: bool = omit_default(False)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            raise UserError(f"{path} does not exist yet. Run `dvc repro` first.")
        return cls.model_validate_json(path.read_bytes())

    def get_declared_grid(self) -> Self:
        return self.model_copy(update={"variants": self.declared_variants or self.variants})

    def get_title(self, variant: str) -> str:
        """The display name of a variant, even one that `only` excludes."""
        entry = (self.declared_variants or self.variants).get(variant)
        return (entry and entry.title) or variant

    def get_tunings(self) -> dict[str, Tuning]:
        """By variant, for those that are tuned. A standalone variant keeps its own recipe."""
        tunings = {name: self.studies[v.study].tuning for name, v in self.variants.items() if not v.standalone}
        return {name: tuning for name, tuning in tunings.items() if tuning}

    def list_variants(self, study: str) -> list[str]:
        return [name for name, variant in self.variants.items() if variant.study == study]

    def group_cells(self, study: str) -> dict[str, list[Cell]]:
        """By base, for the bases of `study` that have all their cells."""
        groups: dict[str, list[Cell]] = {}
        for cell in self.cells:
            groups.setdefault(cell.base, []).append(cell)
        variants = set(self.list_variants(study))
        return {base: cells for base, cells in groups.items() if all(cell.variant in variants for cell in cells)}

    def list_seeds(self, variant: str) -> list[int]:
        return self.seeds[:1] if self.variants[variant].standalone else self.seeds

    def list_runs(self) -> list[tuple[str, int]]:
        return [(name, seed) for name in self.variants for seed in self.list_seeds(name)]
