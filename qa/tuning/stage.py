"""The tune stage: run the trials that are not stored yet, and write each tuned variant's search."""

import shutil

from qa.config.grid import Grid
from qa.errors import UserError
from qa.files import write_text
from qa.paths import ProjectPaths
from qa.runs.search_record import SearchRecord
from qa.sweep.runner import ExecutorOptions, run_stores
from qa.sweep.scheduler import JobStore

_INDEX = "variants.txt"  # so that the stage has an output even with nothing to tune


def run_tune_stage(paths: ProjectPaths) -> None:
    grid = Grid.load(paths.grid)
    tunings = grid.get_tunings()
    shutil.rmtree(paths.tuning, ignore_errors=True)
    if tunings:
        for variant, search in run_searches(paths, grid, ExecutorOptions()).items():
            search.write_file(paths.get_search_path(variant))
    write_text(paths.tuning / _INDEX, "".join(f"{line}\n" for line in ["Tuned variants:", *tunings]))


def run_searches(paths: ProjectPaths, grid: Grid, options: ExecutorOptions) -> dict[str, SearchRecord]:
    """The variants' searches run concurrently. Those on real data are also written beside the runs' records."""
    from qa.tuning.search import create_searches  # Optuna is slow to import
    from qa.tuning.trial import TrialStore

    searches = create_searches(paths, grid.get_tunings())

    def get_next_store(store: JobStore) -> JobStore | None:
        assert isinstance(store, TrialStore)
        return searches[store.variant].get_next_trial()

    if stores := list(filter(None, (search.get_next_trial() for search in searches.values()))):
        trial_count = sum(search.tuning.trials - len(search.trials) for search in searches.values())
        # Finished searches still count, so that a resumed command has the same thread count.
        planned = [search.create_trial({}).job for search in searches.values()]
        title = f"Tuning {len(stores)} variants in up to {trial_count} trials"
        if failed := run_stores(stores, planned, title, options, paths, job_count=trial_count, get_next=get_next_store):
            raise UserError(f"These trials failed: {', '.join(failed)}. The finished ones are kept.")
    records = {variant: search.to_record() for variant, search in searches.items()}
    for variant, record in records.items():
        if not searches[variant].data.summary.synthetic:
            record.write_file(paths.get_search_record_path(variant))
    return records
