"""The report's order. README.md and index.html are two renderings of it."""

from collections.abc import Iterator

from qa.analysis.results import Results
from qa.report.blocks import Block, Bullets, Columns, Figure, Heading, Links, Paragraph
from qa.report.caveats import collect_caveats
from qa.report.extra_tests import build_test_set_tables
from qa.report.findings import summarize_findings
from qa.report.tables import build_departures_table, build_provenance_tables, build_recipes_table, build_study_table
from qa.report.tuning import build_tuning_table

_METHOD = [
    "A contrast's variance has two parts: seeds, and the sampling of passages, on which the variants are paired. A "
    "variant's seed variance is the larger of its own and the study's pooled one, at degrees of freedom moderated as "
    "in limma (Smyth 2004).",
    "A 95% CI holds for its own contrast. A study's simultaneous CIs all hold together 95% of the time, and its "
    "p-values are adjusted to match, by the single-step max-t method.",
    "A variant is better or worse where its simultaneous CI excludes zero, equivalent where that lies within the "
    "study's margin, and otherwise unresolved. Unresolved does not mean equal.",
    "Dev chooses each run's checkpoint and its no-answer threshold, which maximizes a smoothed F1 curve. Test chooses "
    "nothing.",
]


def build_document(results: Results) -> list[Block]:
    grid, caveats = results.grid, collect_caveats(results)
    body = [block for study in grid.studies for block in _build_study_section(results, study)]
    if caveats:
        body += [Heading(2, "Caveats", "caveats"), Bullets([caveat.text for caveat in caveats])]
    body += [Heading(2, "Method", "method"), Bullets(_METHOD), *_build_provenance_section(results)]

    opening: list[Block] = [
        Heading(1, f"BiDAF ablations: the {grid.profile} profile"),
        Bullets([summarize_findings(results, study) for study in grid.studies]),
    ]
    if caveats:
        topics = ", ".join(dict.fromkeys(caveat.topic for caveat in caveats))
        opening.append(Links(f"Caveats: {topics}.", [("Details", "caveats")], warning=True))
    columns: list[list[Block]] = [[build_study_table(results, study, "summary") for study in grid.studies]]
    if len(results.tables["effects"]) + len(results.tables["crossed"]):
        caption = "Each change against the variant without it. Intervals cover seeds and passages."
        columns.insert(0, [Figure("effects", caption)])
    return [*opening, Columns(columns), Heading(2, "Contents"), *_build_contents(body), *body]


def _build_contents(body: list[Block]) -> Iterator[Block]:
    """A line for each study, with its sections, and one for the other headings."""
    headings = [block for block in body if isinstance(block, Heading) and block.anchor]
    for study in (heading for heading in headings if heading.level == 2 and heading.anchor.startswith("study-")):
        parts = [(h.text, h.anchor) for h in headings if h.anchor.endswith(f"-of-{study.anchor}")]
        yield Links(f"{study.text}:", [("Results", study.anchor), *parts])
    yield Links("All studies:", [(h.text, h.anchor) for h in headings if "study-" not in h.anchor])


def _build_study_section(results: Results, study: str) -> Iterator[Block]:
    def build_tables(*names: str) -> list[Block]:
        return [table for name in names if (table := build_study_table(results, study, name)).rows]

    can_abstain = len(results.get_table("thresholds", study)) > 0
    yield Heading(2, results.get_title(study), f"study-{study}")
    if citation := results.grid.studies[study].citation:
        yield Paragraph(f"Source: {citation}")
    yield from build_tables("variants", "scores", "effects", "crossed")
    if len(results.get_table("responses", study)):
        yield Figure(
            f"{study}-responses",
            "Test F1 along each axis of the crossed grid and each pair of axes, averaged over the others. Bars are 95% "
            "intervals over seeds; verdicts are in the table above.",
        )
    yield from build_tables("systems")
    if test_sets := list(build_test_set_tables(results, study)):
        yield Heading(3, "Other test sets", f"test-sets-of-study-{study}")
        yield from test_sets
    if claims := build_tables("claims", "published"):
        yield Heading(3, "Claims", f"claims-of-study-{study}")
        yield from claims

    yield Heading(3, "Set-up", f"setup-of-study-{study}")
    departures = build_departures_table(results, study)
    yield departures if departures.rows else Paragraph("This profile runs the study's own sizes, data and recipe.")
    if (recipes := build_recipes_table(results, study)).rows:
        yield recipes
    if tuning := build_tuning_table(results, study):
        yield tuning

    yield Heading(3, "Learning", f"learning-of-study-{study}")
    yield Figure(
        f"{study}-f1-curves",
        f"F1 during training, on dev{' at its best threshold' * can_abstain} and on a sample of train"
        f"{' with no tuned threshold' * can_abstain}. Shading spans the seeds.",
    )
    yield Figure(f"{study}-loss-curves", "The training loss, with dropout, and the dev loss. Shading spans the seeds.")
    yield Figure(f"{study}-time-curves", "The same F1 curves by training time, which leaves out evaluation.")
    yield from build_tables("sample-efficiency")

    yield Heading(3, "Errors", f"errors-of-study-{study}")
    yield from build_tables("errors", "decoding", *(["answerability"] * can_abstain))
    if can_abstain:
        yield Figure(f"{study}-thresholds", "F1 against the no-answer threshold. Only dev has a say in choosing it.")
    yield Figure(
        f"{study}-breakdowns",
        "Test F1 by kind of question, coloured by its difference from the first column. Counts are in brackets. An "
        "answer is unknown if one of its words has no vector. These differences are not tested.",
    )
    yield Figure(f"{study}-lengths", "Lengths in the training set. The last bar holds the longest half percent too.")


def _build_provenance_section(results: Results) -> Iterator[Block]:
    grid = results.grid
    yield Heading(2, "Provenance", "provenance")
    yield Paragraph(
        f"Made by “dvc repro” with profile {grid.profile}, seeds {', '.join(map(str, grid.seeds))} and threshold "
        f"{grid.evaluation.threshold}. Every run is in runs.csv, and the numbers behind each table and figure are in "
        "the tables directory. explorer.html, which is built beside this file, compares two variants' answers."
    )
    for study, provenance in results.studies.items():
        yield Heading(3, study)
        yield from build_provenance_tables(results, study)
        trained = " or ".join(f"{count:,}" for count in provenance.training_examples)
        yield Bullets(
            [
                f"{trained} training questions are within the recipe's limits. Every dev and test question is scored.",
                f"{provenance.data.words_with_vectors:,} of {provenance.data.words:,} words have a pretrained vector.",
                *(f"Training code: {code[:16]}" for code in provenance.code),
                *[f"{provenance.carried_over_count} runs were carried over from earlier code with an identical trace."]
                * bool(provenance.carried_over_count),
                *provenance.versions,
                *provenance.hardware,
            ]
        )
    if any(origin.startswith("official") for study in results.studies.values() for origin in study.origins.values()):
        yield Paragraph("SQuAD is by Rajpurkar et al. (2016, 2018), under CC BY-SA 4.0.")
    if any(name.startswith("squadshifts") for study in results.studies.values() for name in study.extra_tests):
        yield Paragraph("SQuADShifts is by Miller, Krauth, Recht and Schmidt (2020), under CC BY 4.0.")
