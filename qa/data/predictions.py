"""Files of predicted answers: the official JSON object, Hugging Face's list, or the course's `Id,Predicted` CSV."""

import csv
import gzip
import io
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from qa.data.rows import has_suffix, read_csv_rows, read_json, read_text
from qa.errors import UserError
from qa.files import escape_csv_formula, read_bytes, write_bytes


def read_predictions(path: Path) -> dict[str, str]:
    """Question id → answer, which is empty for no answer."""
    answers: dict[str, str] = {}
    for identifier, answer in _read_csv_pairs(path) if has_suffix(path, ".csv") else _read_json_pairs(path):
        if not isinstance(answer, str):
            raise UserError(f'{path}: the answer to {identifier} should be text, or "" for no answer.')
        if answers.setdefault(identifier, answer) != answer:
            raise UserError(f"{path} has two different answers to {identifier}.")
    return answers


def _read_json_pairs(path: Path) -> list[tuple[str, Any]]:
    content = read_json(path)
    rows = content if isinstance(content, list) else [content]
    if rows and all(isinstance(row, dict) and {"id", "prediction_text"} <= row.keys() for row in rows):
        return [(str(row["id"]), row["prediction_text"]) for row in rows]
    if not isinstance(content, dict):
        raise UserError(f"{path} should map question ids to answers, or list objects with `id` and `prediction_text`.")
    return json.loads(read_text(path), object_pairs_hook=list, strict=False)  # a dict would hide a repeated id


def _read_csv_pairs(path: Path) -> list[tuple[str, Any]]:
    def unescape_formula(cell: str) -> str:
        return cell[1:] if cell == escape_csv_formula(cell[1:]) else cell

    rows = read_csv_rows(path, {"id", "predicted"})
    return [(unescape_formula(row["id"]).strip(), unescape_formula(row["predicted"])) for row in rows]


def check_writable(path: Path, input_path: Path, question_ids: Collection[str], force: bool) -> None:
    """Without `force`, a file is replaced only if `write_predictions` could have written it for these questions."""
    if not path.exists():
        return
    if not path.is_file() or path.samefile(input_path):
        raise UserError(f"{path} is {'the input' if path.is_file() else 'not a file'}. Give -o another name.")
    if force or not path.stat().st_size:
        return
    with suppress(UserError):
        answers = read_predictions(path)
        if answers and answers.keys() <= set(question_ids) and read_bytes(path) == _render_predictions(path, answers):
            return
    raise UserError(
        f"{path} exists, and is not earlier predictions for {input_path}. Give -o another name, or --force."
    )


def write_predictions(path: Path, answers: dict[str, str]) -> None:
    """The name decides the form. The apostrophe that keeps a cell from being a formula changes no score."""
    try:
        content = _render_predictions(path, answers)
    except UnicodeEncodeError as error:
        raise UserError(
            f"{path} cannot hold the id with the broken character {error.object[error.start]!a}."
        ) from error
    write_bytes(path, gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)


def _render_predictions(path: Path, answers: dict[str, str]) -> bytes:
    text = io.StringIO()
    if has_suffix(path, ".csv"):
        rows = (map(escape_csv_formula, row) for row in sorted(answers.items()))
        csv.writer(text).writerows([("Id", "Predicted"), *rows])
    else:
        print(json.dumps(answers, indent=1), file=text)
    return text.getvalue().encode()
