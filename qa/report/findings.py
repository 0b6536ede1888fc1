"""The sentences that open a report."""

from collections import Counter

from qa.analysis.results import Results
from qa.analysis.statistics import MIN_SEEDS
from qa.report.columns import format_number

_CLAIM_VERDICTS = ("supported", "contradicted", "equivalent", "unresolved")


def summarize_findings(results: Results, study: str) -> str:
    """One or two sentences: how the effects fell, and how the claims did."""
    grid, title = results.grid, results.get_title(study)
    rows = [(grid.get_title(row["variant"]), row) for row in results.get_table("effects", study).to_dict("records")]
    rows += [(row["term"], row) for row in results.get_table("crossed", study).to_dict("records")]
    if results.studies[study].data.splits["test"].questions_on_training_passages:
        return f"{title}: the test set overlaps training, so there are no verdicts."
    if len(grid.seeds) < MIN_SEEDS or not rows:
        first = results.get_table("variants", study).iloc[0]
        reason = f" Verdicts take at least {MIN_SEEDS} seeds." * bool(rows)
        return f"{title}: {first['title']} scores {format_number(first['f1'], '.1f')} F1 on test.{reason}"

    counts = Counter(row["verdict"] for _, row in rows)
    significant = [(name, row["difference"]) for name, row in rows if row["verdict"] in ("better", "worse")]
    text = (
        f"{title}: {len(significant) or 'none'} of {len(rows)} changes {'move' if len(significant) > 1 else 'moves'} "
    )
    text += "test F1 beyond noise"
    if significant:
        name, difference = max(significant, key=lambda pair: abs(pair[1]))
        text += f"{', led by' if len(significant) > 1 else ':'} {name} ({format_number(difference, '+.1f')})"
    if count := counts["equivalent"]:
        text += f"; {count} {'stay' if count > 1 else 'stays'} within ±{grid.studies[study].margin:g} F1"
    claims = Counter(results.get_table("claims", study)["verdict"])
    tally = ", ".join(f"{claims[verdict]} {verdict}" for verdict in _CLAIM_VERDICTS if claims[verdict])
    return f"{text}. Claims: {tally}." if tally else f"{text}."
