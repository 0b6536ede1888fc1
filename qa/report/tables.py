"""The evaluation's frames as tables for reading."""

import pandas as pd

from qa.analysis.error_analysis import KINDS
from qa.analysis.measures import get_measure_label
from qa.analysis.results import Results
from qa.analysis.verdicts import MEASUREMENT_KEYS
from qa.config.run import format_setting
from qa.data.summary import SplitSummary
from qa.report.blocks import Table
from qa.report.columns import (
    MISSING,
    Column,
    Row,
    build_table,
    format_number,
    make_interval_column,
    make_number_column,
    make_p_value_column,
    make_score_column,
    make_text_column,
)
from qa.scoring.metric import get_all_metrics

_METRICS = get_all_metrics()
_VARIANT_KEYS = ("variant", "parent", "than", "rival", "base")  # the columns whose names become display names


def _format_duration(row: Row) -> str:
    seconds = row["training_seconds"]
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


def _format_required_seeds(row: Row) -> str:
    if row["verdict"] != "unresolved":
        return MISSING
    return "unreachable" if pd.isna(row["seeds_to_settle"]) else format_number(row["seeds_to_settle"], ",.0f")


def _format_contrast(row: Row) -> str:
    than = make_text_column("than").format_cell(row)
    rival: str = "" if pd.isna(row["rival"]) else f", less the effect of {row['rival']}"
    return f"{row['variant']} vs {than}{rival}; {get_measure_label(row['measure'])}"


def _format_published_measure(row: Row) -> str:
    return _METRICS[row["measure"]].label + ("" if row["test_set"] == "test" else f" on {row['test_set']}")


def _format_claimed(row: Row) -> str:
    return row["expect"].replace("_", " ") if pd.isna(row["size"]) else format_number(row["size"], "+.2f")


_VARIANT = {"variant": make_text_column("variant")}
_INFERENCE = {
    "95% CI": make_interval_column("ci_low", "ci_high"),
    "simultaneous CI": make_interval_column("low", "high"),
    "adj. p": make_p_value_column("adjusted_p_value"),
    "verdict": make_text_column("verdict"),
}
_EFFECT = {"Δ F1": make_number_column("difference", "+.2f"), **_INFERENCE}
_PLANNING = {"MDE": make_number_column("detectable"), "seeds needed": Column(_format_required_seeds, True)}
_METHOD = "Adjusted p-values and simultaneous intervals are by the single-step max-t method."

# name → the frame that it shows, its caption and its columns
_TABLES: dict[str, tuple[str, str, dict[str, Column]]] = {
    "summary": (
        "variants",
        "Δ is from the parent variant.",
        {
            **_VARIANT,
            "test F1": make_score_column("f1", ".1f"),
            "Δ F1": make_number_column("difference", "+.1f"),
            "95% CI": make_interval_column("ci_low", "ci_high", "+.1f"),
            "adj. p": make_p_value_column("adjusted_p_value"),
        },
    ),
    "variants": (
        "variants",
        "What each variant changes.",
        {
            **_VARIANT,
            "name": make_text_column("name"),
            "parent": make_text_column("parent"),
            "changes": make_text_column("changes"),
        },
    ),
    "scores": (
        "variants",
        "Scores on test: mean ± standard deviation over seeds, and the difference from the baseline in points. Dev "
        "chose the checkpoint and any threshold, so it is not held out. A score without ± is from one seed.",
        {
            **_VARIANT,
            "F1": make_score_column("f1"),
            **{
                m.label: make_score_column(name, ".2f", m.higher_is_better)
                for name, m in _METRICS.items()
                if m.in_scores_table
            },
            "Δ F1": make_number_column("f1_difference", "+.2f"),
            "Δ EM": make_number_column("em_difference", "+.2f"),
            "dev F1": make_score_column("dev_f1"),
            "parameters": make_number_column("parameters", ",.0f"),
            "training": Column(_format_duration, True),
        },
    ),
    "effects": (
        "effects",
        f"Each variant against its parent, in test F1. {_METHOD} For an unresolved effect, MDE is the minimum "
        "detectable effect at 80% power, and “seeds needed” would give that power at the observed size.",
        {**_VARIANT, "parent": make_text_column("parent"), **_EFFECT, **_PLANNING},
    ),
    "crossed": (
        "crossed",
        "Main effects and interactions of the crossed grid, in test F1. A level is compared with its axis's "
        "first. An interaction is “better” where the changes give more together than apart.",
        {"base": make_text_column("base"), "term": make_text_column("term"), **_EFFECT, **_PLANNING},
    ),
    "claims": (
        "claims",
        "Claims beside our measurements. Verdicts read the simultaneous interval.",
        {
            "claim": make_text_column("text"),
            "contrast": Column(_format_contrast),
            "claimed": Column(_format_claimed, True),
            "measured": make_number_column("difference", "+.2f"),
            **_INFERENCE,
        },
    ),
    "published": (
        "published",
        "Our test score beside published figures, each measured as theirs was. It “beats” one only where its "
        "interval, over seeds and the sampling of passages, clears it. A variant with one seed takes the study's "
        "pooled seed variance. Untuned F1 uses no threshold from dev.",
        {
            **_VARIANT,
            "measure": Column(_format_published_measure),
            "ours": make_number_column("f1"),
            "95% CI": make_interval_column("low", "high", ".2f"),
            "published": make_text_column("system"),
            "theirs": make_number_column("published_f1", ".1f"),
            "verdict": make_text_column("verdict"),
            "what differs there": make_text_column("differs"),
        },
    ),
    "systems": (
        "systems",
        "Other systems' predictions on the same test questions, each paired with one of our variants. A system with "
        f"one file takes the study's pooled seed variance. {_METHOD}",
        {
            "system": make_text_column("system"),
            "files": make_number_column("files", ".0f"),
            "F1": make_score_column("f1"),
            "EM": make_score_column("em"),
            "against": make_text_column("variant"),
            **_EFFECT,
        },
    ),
    "answerability": (
        "variants",
        "Abstaining, on test. Untuned F1 abstains where no answer is likelier than the best span. Span F1 is "
        "over the answerable questions, with no abstaining. AvNA is the accuracy of answering or abstaining.",
        {
            **_VARIANT,
            "F1": make_score_column("f1"),
            "untuned F1": make_score_column("untuned_f1"),
            "threshold": make_number_column("threshold"),
            "span F1": make_score_column("span_f1"),
            "AvNA": make_score_column("avna"),
            "AUROC": make_score_column("auroc", ".3f"),
        },
    ),
    "sample-efficiency": (
        "sample_efficiency",
        "How soon each variant learns, on dev. F1 is at the best threshold. Examples are averaged over the seeds "
        "that reach the target; a run that is past it at its first evaluation counts that evaluation's. Early "
        "scores are means over the first half of the evaluations.",
        {
            **_VARIANT,
            "target F1": make_number_column("target_f1", ".1f"),
            "examples to reach it": make_number_column("examples", ",.0f"),
            "seeds that do": Column(lambda row: f"{row['seeds_reaching']} of {row['seeds']}", True),
            "early F1": make_number_column("early_f1"),
            "early loss": make_number_column("early_loss"),
            "final loss": make_number_column("loss"),
        },
    ),
    "errors": (
        "errors",
        "Percent of the test questions by outcome. A boundary error overlaps a reference answer.",
        _VARIANT | {kind: make_number_column(kind, ".1f") for kind in KINDS},
    ),
    "decoding": (
        "decoding",
        "Test F1 with the best joint span, with two independent argmaxes, and for the ensemble of the seeds.",
        _VARIANT | {way: make_score_column(f"{way}_f1") for way in ("joint", "independent", "ensemble")},
    ),
}


def _describe_timing(variants: pd.DataFrame) -> str:
    usual = variants["timed_on"].mode()[0]
    others = variants[variants["timed_on"] != usual].groupby("timed_on")["title"].agg(", ".join)
    exceptions = "".join(f"; for {names}, on {machine}" for machine, names in others.items())
    return f" Training times are from the runs on {usual}{exceptions}."


def _label_caption(caption: str, results: Results, study: str) -> str:
    return f"{results.get_title(study)}. {caption}".strip()


def build_study_table(results: Results, study: str, name: str) -> Table:
    frame_name, caption, columns = _TABLES[name]
    frame = results.get_table(frame_name, study)
    if name == "scores":
        caption += _describe_timing(frame)
    if name == "summary":  # standalone variants have their own recipes, so they are no part of the ablation
        is_compared = ~frame["variant"].map(lambda variant: results.grid.variants[variant].standalone)
        effects = results.get_table("effects", study).set_index("variant")[MEASUREMENT_KEYS]
        frame = (frame[is_compared] if is_compared.any() else frame).join(effects, "variant")
    titles = {key: frame[key].map(results.grid.get_title, "ignore") for key in _VARIANT_KEYS if key in frame}
    rows = frame.assign(name=frame.get("variant"), **titles).to_dict("records")
    return build_table(f"{study}-{name}", _label_caption(caption, results, study), rows, columns)


def build_departures_table(results: Results, study: str) -> Table:
    changes = results.grid.studies[study].departures
    caption = _label_caption("Where this profile departs from the study's own set-up.", results, study)
    rows = [[key, *map(format_setting, values)] for key, values in changes.items()]
    return Table(f"{study}-departures", caption, ["setting", "the study's own", "here"], rows, [False] * 3)


def build_recipes_table(results: Results, study: str) -> Table:
    """It has no rows if the study has no standalone variant."""
    recipes = results.studies[study].recipes
    compared = results.grid.studies[study].baseline in recipes
    keys = dict.fromkeys(key for recipe in recipes.values() for key in recipe)
    values = {key: [format_setting(recipe.get(key), "none") for recipe in recipes.values()] for key in keys}
    rows = [[key, *cells] for key, cells in values.items() if len(set(cells)) > 1 or not compared]
    scope = ", where they differ from the baseline's" * compared
    caption = _label_caption(f"The settings of the variants with a recipe of their own{scope}.", results, study)
    return Table(
        f"{study}-recipes",
        caption,
        ["setting", *map(results.grid.get_title, recipes)],
        rows,
        [False] * (1 + len(recipes)),
    )


def build_provenance_tables(results: Results, study: str) -> list[Table]:
    provenance = results.studies[study]
    sources: list[Row] = [
        {"role": role, "origin": provenance.origins.get(role)} | source.model_dump()
        for role, source in provenance.get_sources().items()
    ]
    source_columns = {"role": "role", "file": "name", "origin": "origin", "SHA-256": "sha256"}
    splits: list[Row] = [{"split": split} | counts.model_dump() for split, counts in provenance.get_splits().items()]
    counts = {key.replace("_", " "): make_number_column(key, ",") for key in SplitSummary.model_fields}
    return [
        build_table(
            f"{study}-sources",
            _label_caption("Sources.", results, study),
            sources,
            {header: make_text_column(key) for header, key in source_columns.items()},
        ),
        build_table(
            f"{study}-splits",
            _label_caption("Splits.", results, study),
            splits,
            {"split": make_text_column("split")} | counts,
        ),
    ]
