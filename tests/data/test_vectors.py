import gzip
import shutil
import zipfile

import numpy as np
import pytest
import spacy

from qa.config.data import Source
from qa.data.download import fetch_source
from qa.data.vector_table import VectorTable, write_table
from qa.data.vectors import lookup_vectors
from qa.errors import UserError

WORDS = ["mill", "Mill", "RIVER", "a b", "a", "x\u00a0y", "1903", "nan", '"']
TEXT = "".join(f"{word} {n} -{n}.5\n" for n, word in enumerate(WORDS, 1)) + "mill 99 99\n"
ASKED = ["Mill", "MILL", "river", "a", "x\u00a0y", "1903", "nan", '"', "absent"]
EXPECTED = [[n, -n - 0.5] for n in (2, 1, 3, 5, 6, 7, 8, 9)] + [[0, 0]]


def lookup_through_table(path, directory):
    write_table(path, None, directory)
    return VectorTable.load(directory).lookup_vectors(ASKED).tolist()


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n") + "\r\n",
        "10 2\n" + TEXT.replace("\n", " \n"),
        TEXT.replace(" ", "\t"),
    ],
)
def test_text_as_written_then_lower_capitalised_upper(tmp_path, text):
    (tmp_path / "v.txt").write_bytes(text.replace("a\tb", "a b").encode())
    (tmp_path / "v.txt.gz").write_bytes(gzip.compress((tmp_path / "v.txt").read_bytes()))
    assert (
        lookup_vectors(ASKED, tmp_path / "v.txt").tolist()
        == EXPECTED
        == lookup_through_table(tmp_path / "v.txt", tmp_path)
    )
    assert lookup_vectors(ASKED, tmp_path / "v.txt.gz").tolist() == EXPECTED


def test_a_zip_of_several_needs_its_member(tmp_path):
    with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
        archive.writestr("v.1d.txt", "mill 1\n")
        archive.writestr("v.2d.txt", TEXT)
    assert lookup_vectors(ASKED, tmp_path / "v.zip", "v.2d.txt").tolist() == EXPECTED
    with pytest.raises(UserError, match="`member`"):
        lookup_vectors(ASKED, tmp_path / "v.zip")


@pytest.mark.parametrize("row", ["river 1", "river 1 x", "river 1 nan", "river 1 2 3"])
def test_a_broken_row_names_its_line(tmp_path, row):
    (tmp_path / "v.txt").write_text(f"mill 1 2\n{row}\n")
    with pytest.raises(UserError, match="line 2"):
        lookup_vectors(["river"], tmp_path / "v.txt")


def test_lines_that_end_in_a_bare_carriage_return_are_not_one_word(tmp_path):
    (tmp_path / "v.txt").write_bytes(b"mill 1 2\rweir 3 4\r")
    with pytest.raises(UserError, match="bare CR"):
        lookup_vectors(["mill"], tmp_path / "v.txt")


def test_a_spacy_folder_package_and_wheel(tmp_path, monkeypatch):
    nlp = spacy.blank("en")
    for n, word in enumerate(WORDS, 1):
        nlp.vocab.set_vector(word, np.array([n, -n - 0.5], np.float32))
    package = tmp_path / "site" / "en_tiny"
    package.mkdir(parents=True)
    (package / "__init__.py").touch()
    nlp.to_disk(package / "en_tiny-1.0")
    wheel = tmp_path / "en_tiny.whl"
    shutil.move(shutil.make_archive(tmp_path / "en_tiny", "zip", tmp_path / "site"), wheel)
    monkeypatch.syspath_prepend(tmp_path / "site")
    installed, _ = fetch_source(Source(location="unused", package="en_tiny"), tmp_path)
    for path in (package / "en_tiny-1.0", installed, wheel):
        assert lookup_vectors(ASKED, path).tolist() == EXPECTED == lookup_through_table(path, tmp_path)
    with pytest.raises(UserError, match="not a spaCy pipeline"):
        lookup_vectors(ASKED, package / "en_tiny-1.0" / "vocab")


def test_training_and_serving_both_skip_rows_that_are_not_utf8_or_not_used(tmp_path, caplog):
    (tmp_path / "v.vec").write_bytes(TEXT.encode() + b"caf\xc3 1 2\nunused 1 x\n")
    assert lookup_vectors(ASKED, tmp_path / "v.vec").tolist() == EXPECTED and "skipped 1 rows" in caplog.text
    assert lookup_through_table(tmp_path / "v.vec", tmp_path) == EXPECTED and "skipped 2 rows" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"30 2\nmill 1 2\nweir 3 4\n", "truncated: it has 2 rows"),
        (b"1 2\nmill " + np.float32([-1, 1]).tobytes(), "binary"),
    ],
)
def test_truncated_and_binary_files_are_refused(tmp_path, content, message):
    (tmp_path / "v.vec").write_bytes(content)
    with pytest.raises(UserError, match=message):
        lookup_vectors(["mill"], tmp_path / "v.vec")
