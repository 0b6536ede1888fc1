"""From a file in any of the forms that people have, to one row of fields for each question."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import ujson

from qa.errors import UserError
from qa.files import PARQUET_MAGIC, open_bytes, read_bytes

Row = dict[str, Any]  # id, title, context, question, answers and is_impossible, where the file has them
_NESTS = ("data", "paragraphs", "qas", "rows", "row")
_ANSWER_COLUMNS = "answer", "answer_text", "text"
_QUAC_NO_ANSWER = "CANNOTANSWER"
_SNIFFED_BYTES = 1024
_CSV_HEADER = re.compile(rb"[^{[\n]*\bquestion\b", re.IGNORECASE)  # for a file whose name has no suffix


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text (see byte {error.start}). Save it as UTF-8.") from error


def read_json(path: Path) -> Any:
    """One JSON value, or a list of them from JSON Lines."""
    text = read_text(path)
    if not text.strip():
        raise UserError(f"{path} is empty.")
    try:
        return ujson.loads(text)
    except ValueError:
        pass
    values, position, decoder = [], 0, json.JSONDecoder()
    try:
        while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
            value, position = decoder.raw_decode(text, position)
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON or JSON Lines: {error}") from error
    return values


def read_rows(path: Path) -> Iterator[Row]:
    """A row inherits its passage and its title, however deeply the file nests it."""
    pending: list[tuple[Any, Row]] = [(_read_content(path), {})]
    while pending:
        node, around = pending.pop()
        if isinstance(node, list):
            pending += [(item, around) for item in reversed(node)]
            continue
        fields = node if isinstance(node, dict) else {}
        title = fields.get("title", around.get("title"))
        around = {
            "context": fields.get("context", around.get("context")),
            "title": fields.get("document_id") if title in (None, "") else title,
        }
        if isinstance(fields.get("question"), dict):  # the default orientation of pandas: column → index → value
            columns = {name: values for name, values in fields.items() if isinstance(values, dict)}
            pending.append(([{n: values.get(i) for n, values in columns.items()} for i in columns["question"]], around))
        elif "question" in fields:
            yield _normalize_row(fields | around)
        elif fields.keys() == {"header"}:  # MRQA's first line
            continue
        elif isinstance(fields.get("data"), dict) and "annotations" in fields:
            yield _convert_label_studio_task(path, fields)
        elif nest := next((key for key in _NESTS if key in fields), None):
            pending.append((fields[nest], around))
        else:
            raise UserError(
                f"{path} is not a question-answer file: expected `data`, `paragraphs`, `qas` or `question`, "
                f"and found {str(node)[:80]}"
            )


def has_suffix(path: Path, suffix: str) -> bool:
    """Also before `.gz`."""
    return suffix in (part.lower() for part in path.suffixes[-2:])


def read_csv_rows(path: Path, required_columns: set[str]) -> list[dict[str, str]]:
    """By lower-case column name. The header is the first row with `required_columns`, under any usual delimiter."""
    text = read_text(path)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiter = next((d for d in ",;\t" if any(_is_header(row, required_columns) for row in _parse_csv(text, d))), None)
    if delimiter is None:
        raise UserError(f"{path} should have a header with the columns {', '.join(sorted(required_columns))}.")
    reader, rows = _parse_csv(text, delimiter, strict=True), []
    header: list[str] = []
    try:
        for row in reader:
            if not header:
                header = [cell.strip().lower() for cell in row] * _is_header(row, required_columns)
            elif any(cell.strip() for cell in row[len(header) :]):
                raise UserError(f"{path}, line {reader.line_num}: a cell that holds `{delimiter}` needs quotes.")
            elif any(cell.strip() for cell in row):
                rows.append(dict.fromkeys(header, "") | dict(zip(header, row, strict=False)))
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: a quote is not closed or not doubled ({error}).") from error
    return rows


def _parse_csv(text: str, delimiter: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _is_header(row: list[str], required_columns: set[str]) -> bool:
    return required_columns <= {cell.strip().lower() for cell in row}


def _read_content(path: Path) -> Any:
    with open_bytes(path) if path.is_file() else io.BytesIO() as file:
        start = file.read(_SNIFFED_BYTES)
    if has_suffix(path, ".parquet") or start.startswith(PARQUET_MAGIC):
        return _read_parquet(path)
    if has_suffix(path, ".csv") or has_suffix(path, ".tsv") or _CSV_HEADER.match(start):
        return read_csv_rows(path, {"context", "question"})
    return read_json(path)


def _normalize_row(row: Row) -> Row:
    """Rewrite the conventions of MRQA, QuAC and one-answer tables as `id` and `answers`."""
    if "qid" in row:
        row = {"id": row["qid"]} | row
    if isinstance(detected := row.get("detected_answers"), list) and isinstance(texts := row.get("answers"), list):
        with suppress(IndexError, KeyError, OverflowError, TypeError, ValueError):  # a span's end is inclusive
            start, end = map(int, detected[0]["char_spans"][0])
            first = {"text": row["context"][start : end + 1], "answer_start": start}
            row["answers"] = [first, *(text for text in texts if text != first["text"])]
    elif "answers" not in row and (key := next((key for key in _ANSWER_COLUMNS if key in row), None)):
        answer = row[key]
        row["answers"] = (
            answer if isinstance(answer, dict | list) else [{"text": answer, "answer_start": row.get("answer_start")}]
        )
    if isinstance(context := row["context"], str) and context[-50:].split()[-1:] == [_QUAC_NO_ANSWER]:
        row["context"] = context.rstrip().removesuffix(_QUAC_NO_ANSWER)[:-1]
    if isinstance(answers := row.get("answers"), list):
        kept = [a for a in answers if not isinstance(a, dict) or str(a.get("text")).strip() != _QUAC_NO_ANSWER]
        row["answers"] = kept if 2 * len(kept) > len(answers) else []  # QuAC's scorer follows the majority
    return row


def _read_parquet(path: Path) -> list[Row]:
    import pyarrow.parquet  # slow to import, and seldom needed

    try:
        return pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(path))).read().to_pylist()
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} is not a whole Parquet file: {error}") from error


def _convert_label_studio_task(path: Path, task: Row) -> Row:
    """A task that was annotated with no answer is unanswerable. One that was skipped, or not reached, is unlabelled."""
    data = task["data"]
    row = {"id": task.get("id"), "context": data.get("text"), "question": None} | data | {"answers": None}
    try:
        if completed := [annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")]:
            values = [part["value"] for annotation in completed for part in annotation["result"] if "value" in part]
            spans = [_convert_label_studio_span(row["context"], value) for value in values if "start" in value]
            typed = [text for value in values if isinstance(value.get("text"), list) for text in value["text"]]
            row["answers"] = spans or typed
        else:
            row["unlabelled_reason"] = "was skipped or not annotated in Label Studio. Annotate it, or leave it out"
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"{path}: the `annotations` of task {task.get('id')} are not Label Studio's spans.") from error
    return row


def _convert_label_studio_span(context: str, value: Row) -> Row:
    """Its `text` is optional, and has escaped newlines and collapsed spaces. Any other difference is a wrong offset."""
    selected, text = context[int(value["start"] or 0) : int(value["end"])], value.get("text")
    is_selection = not isinstance(text, str) or text.replace("\\n", " ").split() == selected.split()
    return {"text": selected if is_selection else text, "answer_start": value["start"]}
