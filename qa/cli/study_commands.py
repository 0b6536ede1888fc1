"""The subcommands that create, train, check and time a study."""

import json
import os
import sys
from argparse import Namespace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from qa.cli.scaffold import create_project
from qa.errors import UserError
from qa.paths import PARAMS, ProjectPaths


def run_init_command(options: Namespace) -> None:
    print(create_project(options.directory))


def run_sweep_command(options: Namespace) -> None:
    from qa.sweep.command import run_sweep
    from qa.sweep.runner import ExecutorOptions

    variants, seeds = list(chain(*options.variants)), list(chain(*options.seeds))
    slurm = None if options.slurm is None else dict(options.slurm)
    run_sweep(options.profile, variants, seeds, ExecutorOptions(options.jobs, options.ray, slurm), options.retrain)


def run_plan_command(options: Namespace) -> None:
    from qa.planning.command import run_plan

    run_plan(options.profile, options.jobs, options.effect, options.seed_sd, options.json)


def run_train_command(options: Namespace) -> None:
    from qa.sweep.runner import train_prepared_runs

    train_prepared_runs(options.profile, list(chain(*options.variants)), list(chain(*options.seeds)), options.jobs)


def run_carry_over_command(options: Namespace) -> None:
    from qa.config.params import read_params
    from qa.runs.carry_over import carry_over_runs
    from qa.sweep.command import create_pipeline

    pipeline = create_pipeline(read_params(PARAMS), options.profile)
    pipeline.prepare_runs()
    carried, refused = carry_over_runs(pipeline.paths, options.revision)
    print(f"Carried {len(carried)} runs over from {options.revision}. `qa sweep` or `dvc repro` takes them up.")
    if refused:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in refused.items())
        raise UserError(f"{len(refused)} runs stay stale, and will be retrained:{reasons}")


def run_drift_command(options: Namespace) -> None:
    # Read as torch loads. On a busy machine, threads that spin make the probe's tiny steps over ten times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

    from qa.config.params import read_params
    from qa.config.resolve import resolve_plan
    from qa.drift.gate import accept_baseline, check_drift

    plan = resolve_plan(read_params(PARAMS))
    agrees, text = (True, accept_baseline(plan)) if options.accept else check_drift(plan)
    print(text)
    sys.exit(0 if agrees else 1)


def run_recompute_command(options: Namespace) -> None:
    from qa.analysis.evaluate import analyze_studies
    from qa.analysis.recompute import load_committed_study
    from qa.analysis.results import Results
    from qa.config.params import read_params
    from qa.config.resolve import resolve_plan
    from qa.data.download import compute_checksum
    from qa.report.write import write_report

    plan, paths = resolve_plan(read_params(PARAMS), options.profile), ProjectPaths(options.profile)
    files = {compute_checksum(path): path for path in options.files}
    with TemporaryDirectory() as directory:  # through its file, as between the stages, so that the bytes are the same
        analyze_studies(plan.grid, lambda study: load_committed_study(plan, study, files)).save(Path(directory))
        report_directory = write_report(Results.load(Path(directory)), paths.report)
    print(f"Rebuilt {report_directory}. `git diff` shows anything that differs.")


def run_bench_command(options: Namespace) -> None:
    from qa.bench.training import benchmark_training

    print(json.dumps(benchmark_training(options.file, options.variant, options.batches), indent=2))
