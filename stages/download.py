"""Fetch and verify the study's sources, or generate them."""

from qa.config.data import load_data_config
from qa.data.sources import download_sources
from qa.files import write_skipped_marker
from qa.paths import ProjectPaths, get_downloads_directory
from qa.pipeline.stage import run_stage


def main(profile: str, study: str) -> None:
    paths = ProjectPaths(profile)
    if config := load_data_config(paths.get_data_config_path(study)):
        download_sources(config, paths.get_raw_directory(study), get_downloads_directory())
    else:
        write_skipped_marker(paths.get_raw_directory(study))


if __name__ == "__main__":
    run_stage(main)
