"""The download stage: puts a study's sources on disk and writes down their checksums."""

from pathlib import Path

from qa.config.data import DataConfig, Source
from qa.data.download import fetch_source
from qa.data.synthetic import generate_corpus
from qa.files import write_json


def get_sources(config: DataConfig, raw: Path) -> dict[str, Source]:
    if config.synthetic is None:
        return config.sources
    names = {"train": "train.json", "dev": "dev.json", "test": "test.json", "vectors": "vectors.txt"}
    return {role: Source(location=str(raw / name)) for role, name in names.items()}


def get_extra_test_sources(config: DataConfig, raw: Path) -> dict[str, Source]:
    if config.synthetic and config.synthetic.shifted:
        return {"shifted": Source(location=str(raw / "shifted.json"))}
    return config.extra_tests


def download_sources(config: DataConfig, raw: Path, downloads: Path) -> None:
    sources, extra_tests = get_sources(config, raw), get_extra_test_sources(config, raw)
    if config.synthetic:
        paths = {name: Path(source.location) for name, source in (sources | extra_tests).items()}
        generate_corpus(config.synthetic, config.unanswerable, paths)
    sources = sources | {f"extra_tests.{name}": source for name, source in extra_tests.items()}
    write_json(raw / "checksums.json", {role: fetch_source(source, downloads)[1] for role, source in sources.items()})
