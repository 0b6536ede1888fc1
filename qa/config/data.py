"""Where a study's data comes from and how it is prepared."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, TypeAdapter

from qa.config.types import ENGLISH, Language, NonNegativeInt, PositiveFloat, PositiveInt, StrictModel, omit_default

RANKED_WORDS = 1000  # the most frequent words of training questions, whose vectors can be tuned
LEARNED_WORDS = 20_000  # without `vectors`, the most frequent training words that can have a trained vector
Checksum = Annotated[str, Field(pattern="^[0-9a-fA-F]{64}$")]


class Mirror(StrictModel):
    location: Annotated[str, Field(pattern="^(?i:https?)://")]
    sha256: Checksum


class Source(StrictModel):
    location: str  # a URL or a path
    sha256: Checksum | None = None  # of the file, or of it gunzipped
    member: str | None = None  # the file to read, where a zip holds several
    package: str | None = None  # an installed spaCy package to use instead
    mirrors: list[Mirror] = []  # tried in order if `location` fails

    @property
    def is_url(self) -> bool:
        return self.location.lower().startswith(("http://", "https://"))


class HeldOut(StrictModel):
    taken_from: Literal["train", "test"]
    # How many, their share, or their titles.
    articles: PositiveInt | Annotated[PositiveFloat, Field(lt=1)] | Annotated[list[str], Field(min_length=1)]


class Synthetic(StrictModel):
    """A corpus and vectors generated from a seed. Sizes count passages."""

    seed: NonNegativeInt
    train: PositiveInt
    dev: PositiveInt
    test: PositiveInt
    shifted: NonNegativeInt = omit_default(0)  # an extra test set, with more distractors than training has


class DataSettings(StrictModel):
    """A study's `data` in params.yaml. The strings name entries of `sources` or `files`."""

    train: str
    dev: str | HeldOut = HeldOut(taken_from="train", articles=0.1)
    test: str | HeldOut = HeldOut(taken_from="train", articles=0.1)
    extra_tests: list[str] = []
    vectors: Annotated[str | None, AfterValidator(lambda name: None if name == "none" else name)] = None
    language: Language = ENGLISH
    skip_invalid_rows: bool = False
    lowercase: bool = False
    word_characters: Annotated[PositiveInt, Field(le=64)] = 16
    synthetic: Synthetic | None = None


class DataConfig(StrictModel):
    sources: dict[str, Source]  # by role: train, dev, test, vectors
    held_out: dict[str, HeldOut]  # by split
    synthetic: Synthetic | None
    unanswerable: bool  # whether a synthetic corpus has such questions
    lowercase: bool
    word_characters: int
    language: Language = ENGLISH
    skip_invalid_rows: bool = omit_default(False)
    extra_tests: dict[str, Source] = omit_default({})  # by name

    def get_source_role(self, split: str) -> str:
        """Return the role of the file that `split` comes from."""
        return self.get_source_role(self.held_out[split].taken_from) if split in self.held_out else split

    @property
    def has_vectors(self) -> bool:
        return self.synthetic is not None or "vectors" in self.sources


def load_data_config(path: Path) -> DataConfig | None:
    """None for a study that has no variants, and so needs no data."""
    return TypeAdapter(DataConfig | None).validate_json(path.read_bytes())
