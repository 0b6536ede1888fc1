"""Record the checksum of an entry of `files`, so that editing the file reruns what reads it."""

from pathlib import Path

from qa.config.params import read_params
from qa.data.download import compute_checksum
from qa.files import write_text
from qa.paths import CHECKSUMS, PARAMS
from qa.pipeline.stage import run_stage


def main(name: str) -> None:
    write_text(CHECKSUMS / name, compute_checksum(Path(read_params(PARAMS).files[name])) + "\n")


if __name__ == "__main__":
    run_stage(main)
