"""Convert the study's sources to arrays."""

import gc
import sys

from qa.config.data import load_data_config
from qa.files import write_skipped_marker
from qa.logs import logger
from qa.paths import ProjectPaths, get_downloads_directory
from qa.pipeline.stage import run_stage


def main(profile: str, study: str) -> None:
    paths = ProjectPaths(profile)
    config = load_data_config(paths.get_data_config_path(study))
    if config is None:
        write_skipped_marker(paths.get_prepared_directory(study))
        return
    gc.disable()  # a million small objects are allocated, and none is garbage
    from qa.data.prepare import format_summary, prepare_dataset

    summary = prepare_dataset(
        config, paths.get_raw_directory(study), get_downloads_directory(), paths.get_prepared_directory(study)
    )
    logger.info("%s: %s", study, format_summary(summary))


if __name__ == "__main__":
    # spaCy imports torch if it can, which takes seconds.
    sys.modules["torch"] = None  # type: ignore[assignment]
    run_stage(main)
