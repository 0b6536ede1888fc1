"""`qa sweep`: the stages up to the fingerprints, the stale runs concurrently, and then the remaining stages."""

from collections.abc import Sequence

from qa.config.params import Params, read_params
from qa.config.resolve import check_files, resolve_plan
from qa.errors import UserError
from qa.paths import PARAMS
from qa.pipeline.direct import DirectPipeline
from qa.pipeline.dvc_adapter import DvcPipeline
from qa.report.location import select_report_directory
from qa.runs.store import RunStore
from qa.sweep.runner import ExecutorOptions, exit_on_sigterm, raise_for_failed_runs, select_runs, train_stale_runs
from qa.tuning.stage import run_searches


def create_pipeline(params: Params, profile: str | None) -> DvcPipeline | DirectPipeline:
    """DVC has stages only for the `profile` of params.yaml, so another profile runs without DVC."""
    plan = resolve_plan(params, profile)
    check_files(params, plan)
    return DvcPipeline(plan.grid) if plan.grid.profile == params.profile else DirectPipeline(plan.grid)


def run_sweep(
    profile: str | None, variants: Sequence[str], seeds: Sequence[int], options: ExecutorOptions, retrain: bool
) -> None:
    exit_on_sigterm()
    pipeline = create_pipeline(read_params(PARAMS), profile)
    grid, paths = pipeline.grid, pipeline.paths
    selected_runs = select_runs(grid, variants, seeds)
    if retrain and not (variants or seeds):
        raise UserError("--retrain replaces finished runs, so name them with --variants or --seeds.")

    print(f"Preparing the {grid.profile} profile.", flush=True)
    if grid.get_tunings():  # here, since the tune stage would run its trials on this machine with no display
        pipeline.prepare_data()
        run_searches(paths, grid, options)
    pipeline.prepare_runs()
    stores = {run: RunStore.from_paths(paths, *run) for run in grid.list_runs()}
    selected = [stores[run] for run in selected_runs]
    uncommitted = selected if retrain else pipeline.restore_cached_runs(selected)
    trained_count, failed_names = train_stale_runs(uncommitted, len(stores), options, paths, retrain)
    pipeline.commit_runs(stores.values())

    raise_for_failed_runs(failed_names, trained_count)
    if missing := sum(not store.has_valid_output() for store in stores.values()) if variants or seeds else 0:
        print(f"The report waits for {missing} more of the {len(stores)} runs. `qa sweep` trains them.")
        return
    pipeline.write_report()
    directory = select_report_directory(grid, paths.report)
    print(f"All {len(stores)} runs are up to date. The report is {directory}/README.md, or index.html in a browser.")
