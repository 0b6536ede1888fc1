import gzip
import io
import zipfile

import pandas as pd
import pytest

from qa import files
from qa.data.questions import read_questions
from qa.data.vectors import lookup_vectors
from qa.errors import UserError

FRAME = pd.DataFrame({"context": ["It is Oss."], "question": ["What is it?"], "answer": ["Oss"]})


def make_zip(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("vectors.txt", content)
    return buffer.getvalue()


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content", [FRAME.to_csv(index=False).encode(), FRAME.to_parquet(), FRAME.to_json().encode()], ids=range(3)
)
def test_question_file_needs_no_suffix(tmp_path, content, compress):
    (tmp_path / "download").write_bytes(compress(content))
    assert [question.span for question in read_questions(tmp_path / "download")] == [(6, 9)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, make_zip])
@pytest.mark.parametrize("name", ["download", "vectors.gz"])
def test_vectors_file_needs_no_suffix(tmp_path, compress, name):
    (tmp_path / name).write_bytes(compress(b"mill 1 2\n"))
    assert lookup_vectors(["mill"], tmp_path / name).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("compress", "read"),
    [
        (gzip.compress, read_questions),
        (gzip.compress, files.hash_file),
        *((c, lambda path: lookup_vectors(["a"], path)) for c in (gzip.compress, make_zip)),
    ],
)
def test_decompression_bomb_is_refused(tmp_path, monkeypatch, compress, read):
    monkeypatch.setattr(files, "_MIN_EXPANSION_LIMIT", 2**20)
    (tmp_path / "bomb").write_bytes(compress(b" " * 2**24))
    with pytest.raises(UserError, match="over 100 times its size"):
        read(tmp_path / "bomb")
