"""The evaluate stage: every table of the report, from the run records and the prepared text."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from qa.analysis.breakdowns import build_breakdown_table
from qa.analysis.curves import build_curve_tables
from qa.analysis.effects import build_effect_tables
from qa.analysis.ensembles import build_decoding_table
from qa.analysis.error_analysis import build_error_table, build_threshold_table, locate_gold_spans
from qa.analysis.extra_tests import build_test_set_tables
from qa.analysis.passage_scores import PassageScores, SplitScores, StudyScores
from qa.analysis.provenance import collect_provenance
from qa.analysis.published import build_published_table
from qa.analysis.responses import build_response_table
from qa.analysis.results import AnswerSamples, Results
from qa.analysis.statistics import sum_by_passage
from qa.analysis.study import StudyRuns, load_study
from qa.analysis.systems import build_system_table
from qa.analysis.tuning import build_trial_table
from qa.config.grid import Grid
from qa.config.run import format_setting_changes
from qa.files import hash_json
from qa.paths import ProjectPaths
from qa.scoring.metric import get_all_metrics
from qa.scoring.scored import F1


def evaluate_profile(paths: ProjectPaths) -> Results:
    grid = Grid.load(paths.grid)
    return analyze_studies(grid, lambda name: load_study(paths, grid, name))


def analyze_studies(grid: Grid, load: Callable[[str], StudyRuns]) -> Results:
    parts: dict[str, list[pd.DataFrame]] = {}
    studies, samples, stored, passage_scores = {}, {}, {}, {}
    for name in grid.studies:
        study = load(name)
        golds = locate_gold_spans(study.splits["test"], study.data.answer_starts)
        runs = build_run_table(study)
        tables = {
            "runs": runs,
            "variants": _build_variant_table(study, runs),
            **build_effect_tables(study),
            **build_test_set_tables(study),
            "trials": build_trial_table(study),
            "published": build_published_table(study),
            "responses": build_response_table(study),
            "systems": build_system_table(study),
            **build_curve_tables(study),
            "breakdowns": build_breakdown_table(study),
            "lengths": pd.DataFrame(row.model_dump(by_alias=True) for row in study.data.lengths),
            "errors": build_error_table(study, golds),
            "thresholds": build_threshold_table(study),
            "decoding": build_decoding_table(study),
        }
        studies[name], samples[name] = collect_provenance(study), _collect_samples(study, golds)
        passage_scores[name] = _collect_passage_scores(study)
        if not study.data.summary.synthetic:
            stored[name] = study.to_record()
        for kind, table in tables.items():
            table.insert(0, "study", name)
            parts.setdefault(kind, []).append(table.assign(data=studies[name].label))
    tables = {kind: pd.concat(frames, ignore_index=True).infer_objects() for kind, frames in parts.items()}
    scores = PassageScores(studies=passage_scores)
    return Results(grid=grid, tables=tables, studies=studies, samples=samples, study_records=stored, scores=scores)


def build_run_table(study: StudyRuns) -> pd.DataFrame:
    costs = ("parameters", "training_seconds", "peak_memory_mb")
    return pd.DataFrame(
        run.key
        | {"split": split}
        | summary
        | {key: getattr(run.record, key) for key in costs}
        | {"machine": run.machine}
        for run in study.runs
        for split, summary in run.summaries.items()
    )


def _build_variant_table(study: StudyRuns, runs: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds on test, with the standard deviation and the difference from the baseline."""
    test, dev = (runs[runs["split"] == split].groupby("variant", sort=False) for split in ("test", "dev"))
    timed = runs[runs["machine"] == runs["variant"].map(study.timed_on)].groupby("variant")
    metrics = get_all_metrics()
    table = test[[*metrics, "threshold", "parameters"]].mean()
    table = table.assign(training_seconds=timed["training_seconds"].mean(), seeds=test.size())
    table = table.assign(dev_f1=dev["f1"].mean(), dev_em=dev["em"].mean())
    baseline = table.reindex([study.grid.studies[study.name].baseline]).iloc[0]
    for measure in (name for name, metric in metrics.items() if metric.in_scores_table):
        table[f"{measure}_sd"] = test[measure].std()
        table[f"{measure}_difference"] = table[measure] - baseline[measure]
    descriptions = {name: _describe_variant(study, name) for name in study.by_variant}
    return table.assign(timed_on=pd.Series(study.timed_on)).join(pd.DataFrame(descriptions).T).reset_index()


def _describe_variant(study: StudyRuns, name: str) -> dict[str, Any]:
    """`changes` lists the settings in which it differs from `parent`, with their values."""
    entry, baseline = study.grid.variants[name], study.grid.studies[study.name].baseline
    parent = entry.parent or entry.base or (baseline if name != baseline and not entry.standalone else None)
    changes = None
    if parent in study.by_variant:
        changes = format_setting_changes(*(study.by_variant[variant][0].record.config for variant in (parent, name)))
    run = study.by_variant[name][0]
    floor = run.scored["dev"].abstaining[:, F1].mean() if run.record.config.model.null_token else np.nan
    return {"title": study.grid.get_title(name), "parent": parent, "changes": changes, "always_abstain_dev_f1": floor}


def _collect_passage_scores(study: StudyRuns) -> StudyScores:
    splits = {}
    for name, split in study.splits.items():
        scores = {v: np.array([run.scored[name].scores[:, F1] for run in runs]) for v, runs in study.by_variant.items()}
        totals, sizes = sum_by_passage(scores, split.passages)
        counts = (
            study.extra_tests[name].splits["test"] if name in study.extra_tests else study.data.summary.splits[name]
        )
        splits[name] = SplitScores(
            questions=hash_json([split.ids, split.golds, split.language])[:16],
            overlaps_training=counts.questions_on_training_passages > 0,
            sizes=sizes.tolist(),
            # Rounding the running sum keeps each run's total exact to within one point.
            totals={v: np.diff(runs.cumsum(1).round(), prepend=0).astype(int).tolist() for v, runs in totals.items()},
        )
    return StudyScores(synthetic=study.data.summary.synthetic, margin=study.margin, splits=splits)


def _collect_samples(study: StudyRuns, golds: list[list[tuple[int, int]]]) -> AnswerSamples:
    split = study.splits["test"]
    passages = {passage: number for number, passage in enumerate(dict.fromkeys(split.passages))}
    first = {variant: runs[0].test for variant, runs in study.by_variant.items()}
    return AnswerSamples(
        passages=list(passages),
        passage_of=[passages[passage] for passage in split.passages],
        questions=split.questions,
        golds=golds,
        spans={variant: scored.spans.ravel().tolist() for variant, scored in first.items()},
        f1={variant: scored.scores[:, F1].round().astype(int).tolist() for variant, scored in first.items()},
    )
