"""The table of a study's tuned settings, with its search space and budget."""

from typing import Any

from qa.analysis.results import Results
from qa.config.run import format_setting
from qa.config.tuning import Range
from qa.report.blocks import Table
from qa.report.columns import Row, build_table, make_number_column, make_text_column

_STATES = ("complete", "pruned", "diverged")


def build_tuning_table(results: Results, study: str) -> Table | None:
    tuning, trials = results.grid.studies[study].tuning, results.get_table("trials", study)
    if not (tuning and len(trials)):
        return None
    rows: list[Row] = [
        own[own["is_chosen"].astype(bool)].to_dict("records")[0]
        | {state: (own["state"] == state).sum() for state in _STATES}
        | {"title": results.grid.get_title(str(variant)), "first_score": own["dev_score"].iloc[0]}
        for variant, own in trials.groupby("variant", sort=False)
    ]
    space = "; ".join(f"{setting} {_format_domain(domain)}" for setting, domain in tuning.space.items())
    caption = (
        f"{results.get_title(study)}. Settings chosen on dev by Optuna's TPE sampler with median pruning, in "
        f"{tuning.trials} trials for each variant over {space}. The first trial has the declared values that the space "
        "includes. Trials have a seed of their own and never see test. The chosen score is the best of several, so "
        "it is optimistic."
    )
    columns = {
        "variant": make_text_column("title"),
        "chosen settings": make_text_column("settings"),
        "dev metric": make_text_column("metric"),
        "first trial": make_number_column("first_score"),
        "chosen trial": make_number_column("dev_score"),
        **{state: make_number_column(state, ".0f") for state in _STATES},
    }
    return build_table(f"{study}-tuning", caption, rows, columns)


def _format_domain(domain: Range | list[Any]) -> str:
    if isinstance(domain, Range):
        return f"from {domain.low:g} to {domain.high:g}{' on a log scale' * domain.log}"
    return f"in {{{', '.join(format_setting(value, 'none') for value in domain)}}}"
