"""What qualifies a report's numbers. Each caveat is stated once, in a section that the opening line links to."""

from collections.abc import Iterator
from dataclasses import dataclass

from qa.analysis.results import Results
from qa.config.run import format_setting
from qa.report.location import PARTIAL_NOTICE

_MAIN_SETTINGS = {
    "epochs": "the budget in epochs is",
    "hidden_size": "the hidden size is",
    "vectors": "the vectors are",
    "optimizer": "the optimizer is",
}


@dataclass(frozen=True)
class Caveat:
    topic: str  # a few words, for the opening line
    text: str


def collect_caveats(results: Results) -> list[Caveat]:
    caveats = []
    if synthetic := [study for study, provenance in results.studies.items() if provenance.data.synthetic]:
        text = (
            f"Synthetic data ({', '.join(synthetic)}): small models on a generated corpus. This shows the pipeline "
            "at work, and says nothing about SQuAD or the papers."
        )
        caveats.append(Caveat("synthetic data", text))
    if declared := results.grid.declared_variants:
        text = (
            f"{PARTIAL_NOTICE}: “only” selects {len(results.grid.variants)} of the {len(declared)} variants. Its "
            "intervals are corrected for all the comparisons that each study declares."
        )
        caveats.append(Caveat("only some variants", text))
    for study in (study for study in results.studies if study not in synthetic):
        caveats += (Caveat(topic, f"{study}: {text}") for topic, text in _list_study_caveats(results, study))
    return caveats


def _list_study_caveats(results: Results, study: str) -> Iterator[tuple[str, str]]:
    entry, provenance = results.grid.studies[study], results.studies[study]
    for split, counts in provenance.get_splits().items():
        overlaps = {"train": counts.questions_on_training_passages, "dev": counts.questions_on_dev_passages}
        for other, count in overlaps.items():
            if count:
                yield "overlapping splits", f"{count:,} {split} questions are on passages that {other} has too."
    if provenance.label.startswith("not"):
        yield "unofficial files", f"{provenance.label}. Results are conditional on the files listed under Provenance."
    if entry.note:
        yield "a note on the data or set-up", entry.note
    for source in provenance.get_sources().values():
        if source.skipped_rows:
            yield "skipped rows", f"{source.skipped_rows:,} invalid rows of {source.name} were skipped."
    if changes := [
        f"{words} {format_setting(entry.departures[key][1])}, not {format_setting(entry.departures[key][0])}"
        for key, words in _MAIN_SETTINGS.items()
        if key in entry.departures
    ]:
        yield "a changed recipe", f"verdicts hold for this set-up rather than the study's own: {'; '.join(changes)}."
    if len(provenance.precisions) > 1:
        precisions = ", ".join(f"{count} in {name}" for name, count in sorted(provenance.precisions.items()))
        yield "mixed precisions", f"the compared runs mix precisions ({precisions}), which counts as seed noise."
