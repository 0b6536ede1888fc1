"""Fetching a source or one of its mirrors, and checking it against its pin."""

import hashlib
import importlib.util
import logging
import shutil
import zipfile
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from filelock import FileLock

from qa.config.data import Mirror, Source
from qa.data.http import DownloadError, download_file
from qa.errors import UserError
from qa.files import GZIP_MAGIC, ZIP_MAGIC, has_magic, hash_file, hash_json, open_bytes, write_atomically
from qa.paths import resolve_local_path

logger = logging.getLogger(__name__)


def fetch_source(source: Source, downloads: Path) -> tuple[Path, str]:
    """Where the source is on disk, and the SHA-256 of its content."""
    if source.package and (installed := importlib.util.find_spec(source.package)) and installed.origin:
        directory = Path(installed.origin).parent
        return directory, compute_checksum(directory)
    if not source.is_url:
        path = resolve_local_path(source.location)
        return path, _verify_checksum(path, source, "Correct the pin, or list the file under `files` in params.yaml.")
    candidates: list[Source | Mirror] = [source, *source.mirrors]
    paths = {downloads / _get_download_name(candidate): candidate for candidate in reversed(candidates)}
    downloads.mkdir(parents=True, exist_ok=True)
    with FileLock(downloads / f"{_get_download_name(source)}.lock"):
        for path in filter(Path.exists, reversed(paths)):
            return path, _verify_checksum(path, paths[path], "Delete it, and it will be downloaded again.")
        for candidate in candidates:
            path = downloads / _get_download_name(candidate)
            try:
                return path, _download_candidate(candidate, path)
            except DownloadError as error:
                if candidate is candidates[-1]:
                    raise UserError(
                        f"{error}\nRun again to resume, or list your own copy under `files` in params.yaml."
                    ) from error
                logger.warning("%s\nTrying the next mirror.", error)
    raise AssertionError("the last candidate returns or raises")


def _get_download_name(source: Source | Mirror) -> str:
    name = PurePosixPath(urlsplit(source.location).path).name
    return f"{(source.sha256 or hash_json(source.location)).lower()[:12]}-{name}"


def compute_checksum(path: Path) -> str:
    """Of a file's content, gunzipped. Of a spaCy directory, that of its vectors and their keys."""
    if path.is_dir():
        files = [file for name in ("vectors", "key2row") for file in sorted(path.glob(f"**/vocab/{name}"))]
        return hash_json(list(map(compute_checksum, files)))
    return hash_file(path)


def _verify_checksum(path: Path, source: Source | Mirror, fix: str) -> str:
    found = compute_checksum(path)
    if source.sha256 is None or found == source.sha256.lower():
        return found
    if path.is_file():
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == source.sha256.lower():
                return found
    raise UserError(f"{path} has SHA-256 {found}, but params.yaml pins {source.sha256}. {fix}")


def _download_candidate(source: Source | Mirror, path: Path) -> str:
    partial = path.with_name(f"partial-{path.name}")

    def verify_download() -> str:
        _remove_content_encoding(partial)
        if has_magic(partial, ZIP_MAGIC) and not zipfile.is_zipfile(partial):
            raise UserError(f"{partial} is not a whole zip file.")
        return _verify_checksum(partial, source, "")

    checksum = download_file(source.location, partial, verify_download, source.sha256 is not None)
    partial.replace(path)
    return checksum


def _remove_content_encoding(path: Path) -> None:
    """Undo a server's gzip around a file that is itself compressed. Readers undo a single layer themselves."""
    if has_magic(path, GZIP_MAGIC):
        with open_bytes(path) as content:
            if (start := content.read(4)).startswith((GZIP_MAGIC, ZIP_MAGIC)):
                with write_atomically(path) as temporary, temporary.open("wb") as file:
                    file.write(start)
                    shutil.copyfileobj(content, file)
