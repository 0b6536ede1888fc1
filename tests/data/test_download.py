import gzip
import hashlib
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from qa.config.data import Mirror, Source
from qa.data import http
from qa.data.download import fetch_source
from qa.errors import UserError
from qa.files import read_bytes

CONTENT = random.Random(0).randbytes(1_000_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if fault == "drop":
            return
        if fault in ("retry after 7", "retry after 99999"):
            self.send_response(429)
            self.send_header("Retry-After", fault.split()[-1])
            return self.end_headers()
        if isinstance(fault, int) or start >= len(self.server.body):
            return self.send_error(fault or 416)
        start *= fault != "no ranges"
        body = self.server.body[start:]
        self.send_response(206 if start else 200)
        if fault != "short and silent":
            self.send_header("Content-Length", str(len(body)))
        if self.server.encoding:
            self.send_header("Content-Encoding", self.server.encoding)
        self.end_headers()
        self.wfile.write(
            {"truncate": body[:140_000], "short and silent": body[:9], "corrupt": body[::-1]}.get(fault, body)
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(http, "INITIAL_BACKOFF_SECONDS", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.starts, server.body, server.encoding = [], [], CONTENT, None
        server.source = Source(location=f"http://127.0.0.1:{server.server_port}/train.json", sha256=SHA256)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "faults",
    [[], ["drop", 503], ["corrupt"], ["short and silent"], ["truncate", "no ranges"], ["truncate", "corrupt"]],
    ids=str,
)
def test_download_recovers_from(server, tmp_path, faults):
    server.faults += faults
    path, sha256 = fetch_source(server.source, tmp_path)
    assert (path.read_bytes(), sha256) == (CONTENT, SHA256)
    requests = len(server.starts)
    assert fetch_source(server.source, tmp_path) == (path, sha256)
    assert len(server.starts) == requests and not server.faults


def test_download_retries_while_it_makes_progress(server, tmp_path):
    server.faults += ["truncate"] * 20
    assert fetch_source(server.source, tmp_path)[0].read_bytes() == CONTENT
    assert len(server.starts) > http.ATTEMPTS
    assert server.starts == sorted(set(server.starts))


def test_a_failure_leaves_nothing_in_place_and_the_next_call_resumes(server, tmp_path):
    server.faults += ["truncate"] + ["drop"] * (http.ATTEMPTS - 1)
    with pytest.raises(UserError, match="Could not download"):
        fetch_source(server.source, tmp_path)
    assert not list(tmp_path.glob(f"{SHA256[:12]}*.json"))
    assert fetch_source(server.source, tmp_path)[0].read_bytes() == CONTENT
    assert server.starts[-1] > 0


def test_a_file_that_is_always_corrupt_is_never_kept(server, tmp_path):
    server.faults += ["corrupt"] * 99
    with pytest.raises(UserError, match=f"corrupt.*{SHA256}"):
        fetch_source(server.source, tmp_path)
    assert not list(tmp_path.glob("*.json"))


def test_a_missing_file_is_not_retried(server, tmp_path):
    server.faults.append(404)
    with pytest.raises(UserError, match="404"):
        fetch_source(server.source, tmp_path)
    assert len(server.starts) == 1


def test_a_local_gzip_matches_the_pin_of_its_content_or_of_itself(tmp_path):
    path = tmp_path / "train.json.gz"
    path.write_bytes(gzip.compress(CONTENT))
    for pin in (SHA256.upper(), hashlib.sha256(path.read_bytes()).hexdigest()):
        assert fetch_source(Source(location=str(path), sha256=pin), tmp_path) == (path, SHA256)
    with pytest.raises(UserError, match="pins 0000"):
        fetch_source(Source(location=str(path), sha256="0" * 64), tmp_path)
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(UserError, match="not a whole gzip"):
        fetch_source(Source(location=str(path)), tmp_path)


@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("name", ["train.json", "train.json.gz", "download?id=1"])
def test_content_encoding_survives_a_resume(server, tmp_path, name, layers):
    server.encoding, server.faults = "gzip", ["truncate"]
    for _ in range(layers):
        server.body = gzip.compress(server.body)
    source = server.source.model_copy(update={"location": server.source.location.replace("train.json", name)})
    path, sha256 = fetch_source(source, tmp_path)
    assert (read_bytes(path), sha256) == (CONTENT, SHA256) and len(server.starts) == 2 and server.starts[1] > 0


def test_retry_after_is_honoured_up_to_a_limit(server, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "sleep", (delays := []).append)
    server.faults += ["retry after 7", "retry after 99999"]
    with pytest.raises(UserError, match="429"):
        fetch_source(server.source, tmp_path)
    assert delays == [7]


def test_body_without_length_or_checksum_is_refused_unless_it_checks_itself(server, tmp_path):
    source = Source(location=server.source.location)
    server.faults.append("short and silent")
    with pytest.raises(UserError, match=r"sends no length.*`sha256`"):
        fetch_source(source, tmp_path)
    server.faults.append("short and silent")
    server.body = gzip.compress(CONTENT)
    assert fetch_source(source, tmp_path)[1] == SHA256 and len(server.starts) == 3


def test_mirror_has_its_own_checksum(server, tmp_path):
    mirror = Mirror(location=server.source.location, sha256=SHA256)
    source = Source(location=f"{server.source.location}?gone", sha256="0" * 64, mirrors=[mirror])
    server.faults.append(404)
    assert [fetch_source(source, tmp_path)[1] for _ in range(2)] == [SHA256] * 2 and len(server.starts) == 2
