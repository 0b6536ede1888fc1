"""Write each run's fingerprint, which is all that its train stage depends on."""

from qa.config.grid import Grid
from qa.files import write_text
from qa.paths import ProjectPaths, is_generated
from qa.pipeline.stage import run_stage
from qa.runs.store import RunStore


def main(profile: str) -> None:
    paths = ProjectPaths(profile)
    grid = Grid.load(paths.grid)
    for run in grid.list_runs():
        store = RunStore.from_paths(paths, *run)
        write_text(store.dependency, store.format_dependency())
    generated = sorted(paths.get_run_directory(*run).name for run in grid.list_runs() if is_generated(run[0]))
    lines = (f"{name}\n{paths.get_fingerprint_path(name).read_text()}" for name in generated)
    write_text(paths.generated_fingerprints, "".join([*lines, "end\n"]))  # DVC warns of an empty file
    for run in grid.left_out:
        write_text(paths.get_fingerprint_path(paths.get_run_directory(*run).name), "left out\n")


if __name__ == "__main__":
    run_stage(main)
