"""The base class of everything that is stored as JSON. Its fields are the stored keys."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from qa.errors import UserError
from qa.files import write_json

_REPAIR_HINT = "Restore it, or delete it and run `dvc repro`."


class StoredModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def read_file(cls, path: Path) -> Self:
        return cls.parse_content(path.read_bytes(), str(path))

    @classmethod
    def parse_content(cls, text: bytes, path: str) -> Self:
        """For a model with a `format` field, whose default is the current version. Messages name `path`."""
        expected = cls.model_fields["format"].default
        try:
            content = json.loads(text)
            actual = content["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}). {_REPAIR_HINT}") from error
        if actual != expected:
            raise UserError(f"{path} has format {actual}, and this version reads {expected}. Upgrade bidaf-ablation.")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise UserError(f"{path} cannot be read: `{key}`: {problem['msg']}. {_REPAIR_HINT}") from error

    def write_file(self, path: Path, indent: int | None = 1) -> None:
        write_json(path, self.model_dump(mode="json", by_alias=True), indent)
