"""One HTTP download, with retries and resume. The bytes are stored as sent, even under a `Content-Encoding`."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import requests
from tenacity import RetryCallState, Retrying, retry_if_exception
from tqdm import tqdm
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Retry

from qa.errors import UserError
from qa.files import GZIP_MAGIC, ZIP_MAGIC, has_magic

logger = logging.getLogger(__name__)

ATTEMPTS = 5  # consecutive ones that do not extend the file
INITIAL_BACKOFF_SECONDS = 1.0
MAX_RETRY_AFTER_SECONDS = 600
_TIMEOUT_SECONDS = 30


class DownloadError(UserError):
    """A failure that another attempt would repeat."""


def download_file(url: str, partial: Path, verify: Callable[[], str], is_pinned: bool) -> str:
    """Fill `partial` and return the result of `verify`, which raises `UserError` if the file is corrupt."""
    largest_size, last_progress_attempt = 0, 0

    def attempt_download() -> str:
        if not is_pinned:  # nothing would detect halves of two versions
            partial.unlink(missing_ok=True)
        is_delimited = _resume_download(url, partial)
        if not (is_pinned or is_delimited or has_magic(partial, GZIP_MAGIC, ZIP_MAGIC)):
            partial.unlink()
            raise DownloadError(
                "the server sends no length, so a truncated file would pass. Give the source a `sha256`"
            )
        try:
            return verify()
        except UserError as error:
            partial.unlink()
            raise UserError(f"what arrived is corrupt: {str(error).removeprefix(str(partial)).strip()}") from error

    def count_failures(state: RetryCallState) -> int:
        """Since the last attempt that extended the file, including that one."""
        nonlocal largest_size, last_progress_attempt
        if partial.exists() and partial.stat().st_size > largest_size:
            largest_size, last_progress_attempt = partial.stat().st_size, state.attempt_number - 1
        return state.attempt_number - last_progress_attempt

    retrying = Retrying(
        retry=retry_if_exception(_is_transient),
        stop=lambda state: count_failures(state) >= ATTEMPTS or _get_retry_after(state) > MAX_RETRY_AFTER_SECONDS,
        wait=lambda state: max(INITIAL_BACKOFF_SECONDS * 2 ** (count_failures(state) - 1), _get_retry_after(state)),
        before_sleep=lambda state: logger.warning(
            "Trying %s again in %.0f s: %s", url, state.upcoming_sleep, state.outcome and state.outcome.exception()
        ),
        reraise=True,
    )
    try:
        return retrying(attempt_download)
    except (UserError, requests.RequestException, HTTPError) as error:
        raise DownloadError(f"Could not download {url}: {error}") from error


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, requests.RequestException):
        return error.response is None or error.response.status_code not in (401, 403, 404, 410)
    return isinstance(error, UserError | HTTPError) and not isinstance(error, DownloadError)


def _get_retry_after(state: RetryCallState) -> float:
    """Return the seconds that the failed attempt's `Retry-After` header asks for, or 0."""
    response = getattr(state.outcome and state.outcome.exception(), "response", None)
    with suppress(InvalidHeader):
        if response is not None and "Retry-After" in response.headers:
            return Retry().parse_retry_after(response.headers["Retry-After"])
    return 0


def _resume_download(url: str, partial: Path) -> bool:
    """Return whether the response marked its own end, so that a truncated body would have raised."""
    offset = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if offset and response.status_code == requests.codes.range_not_satisfiable:
            return True  # it is complete, or it is wrong: the checksum decides
        response.raise_for_status()
        offset *= response.status_code == requests.codes.partial_content
        size = response.headers.get("Content-Length")
        total = offset + int(size) if size else None
        bar = tqdm(desc=url.rsplit("/")[-1], initial=offset, total=total, unit="B", unit_scale=True, disable=None)
        with bar, partial.open("ab" if offset else "wb") as file:
            for chunk in response.raw.stream(2**16, decode_content=False):
                bar.update(file.write(chunk))
        return bool(size or response.raw.chunked)
