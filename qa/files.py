"""Reading files that may be gzipped, and writing files atomically."""

import gzip
import hashlib
import io
import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from qa.errors import UserError

SKIPPED_MARKER = "left-out.txt"
GZIP_MAGIC, ZIP_MAGIC, PARQUET_MAGIC = b"\x1f\x8b\x08", b"PK\x03\x04", b"PAR1"
_MAX_EXPANSION_RATIO, _MIN_EXPANSION_LIMIT = 100, 2**28  # text compresses about fivefold
_BUFFER_SIZE = 2**20


def has_magic(path: Path, *prefixes: bytes) -> bool:
    """Formats are told by their first bytes, since a URL or a download may have lost its suffix."""
    if not path.is_file():  # reading a pipe would consume it
        return False
    with path.open("rb") as file:
        return file.read(4).startswith(prefixes)


def check_expansion(path: Path, expanded_size: int) -> None:
    if expanded_size > (limit := max(_MIN_EXPANSION_LIMIT, _MAX_EXPANSION_RATIO * path.stat().st_size)):
        raise UserError(
            f"{path} expands to more than {limit // 2**20:,} MiB, over {_MAX_EXPANSION_RATIO} times its size. "
            "If that is right, decompress it first."
        )


class _BoundedGzipReader(io.RawIOBase):
    def __init__(self, path: Path, file: gzip.GzipFile) -> None:
        self._path, self._file = path, file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        check_expansion(self._path, self._file.tell())
        return self._file.readinto(buffer)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file's content, gunzipped."""
    if not has_magic(path, GZIP_MAGIC):
        with path.open("rb", _BUFFER_SIZE) as file:
            yield file
        return
    try:
        with gzip.GzipFile(path) as compressed:
            yield io.BufferedReader(_BoundedGzipReader(path, compressed), _BUFFER_SIZE)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file: {error}") from error


def read_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read()


def hash_file(path: Path) -> str:
    """Of a file's content, gunzipped."""
    with open_bytes(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def hash_json(value: Any) -> str:
    """The SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path. On success, fsync it and atomically rename it to `path`; on error, delete it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield temporary
        descriptor = os.open(temporary, os.O_RDONLY)
        try:
            os.fsync(descriptor)  # or a power cut could leave the new name on an empty file
        finally:
            os.close(descriptor)
        temporary.replace(path)
    except OSError as error:
        raise UserError(f"Could not write {path}: {error.strerror or error}. It was left as it was.") from error
    finally:
        shutil.rmtree(temporary) if temporary.is_dir() else temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary:
        temporary.write_bytes(content)


def remove_temporary_files(directory: Path) -> None:
    """Delete the temporary files of killed writers. No other process may be writing in `directory`."""
    for path in directory.rglob(".[0-9]*.*"):
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_skipped_marker(directory: Path) -> None:
    """dvc.yaml has a stage for every study, variant and seed, and even one with nothing to do needs an output."""
    shutil.rmtree(directory, ignore_errors=True)
    write_text(directory / SKIPPED_MARKER, "params.yaml leaves this out.\n")


def escape_csv_formula(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"'*\s*[=+\-@]", cell) else cell


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")
