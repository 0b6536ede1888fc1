"""What a study's numbers came from."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any

from qa.analysis.study import StudyRuns
from qa.data.summary import DataSummary, SourceSummary, SplitSummary
from qa.stored import StoredModel

_OFFICIAL_SQUAD = {
    "68dcfbb971bd3e96d5b46c7177b16c1a4e7d4bdef19fb204502738552dede002": "train-v2.0",
    "80a5225e94905956a6446d296ca1093975c4d3b3260f1d6c8f68bc2ab77182d8": "dev-v2.0",
    "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955": "train-v1.1",
    "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9": "dev-v1.1",
}


class Provenance(StoredModel):
    """Lists hold the distinct values among the study's runs."""

    label: str
    data: DataSummary
    extra_tests: dict[str, DataSummary]
    origins: dict[str, str]  # of each source, by role
    training_examples: list[int]
    code: list[str]
    versions: list[str]
    hardware: list[str]
    precisions: dict[str, int]  # the number of compared runs in each
    recipes: dict[str, dict[str, Any]]  # the settings of the baseline and of each standalone variant
    carried_over_count: int

    def get_splits(self) -> dict[str, SplitSummary]:
        return self.data.splits | {name: test.splits["test"] for name, test in self.extra_tests.items()}

    def get_sources(self) -> dict[str, SourceSummary]:
        extra = {f"extra test {name}": test.sources["test"] for name, test in self.extra_tests.items()}
        return self.data.sources | extra


def get_data_label(summary: DataSummary) -> str:
    """The label that accompanies every result."""
    if summary.synthetic:
        return "synthetic data"
    files = {role: source for role, source in summary.sources.items() if role != "vectors"}
    unofficial = [role for role, source in files.items() if source.sha256 not in _OFFICIAL_SQUAD]
    if len(unofficial) == len(files):
        return "not the official SQuAD files"
    return f"not the official {' or '.join(unofficial)} file" if unofficial else "official SQuAD"


def collect_provenance(study: StudyRuns) -> Provenance:
    summary, records = study.data.summary, [run.record for run in study.runs]
    return Provenance(
        label=get_data_label(summary),
        data=summary,
        extra_tests=study.extra_tests,
        origins={role: _describe_origin(summary, role) for role in summary.sources},
        training_examples=sorted({record.training_examples for record in records}),
        code=sorted({record.code for record in records}),
        versions=_format_distinct(record.versions for record in records),
        hardware=_format_distinct(record.hardware.model_dump() for record in records),
        precisions=Counter(run.record.hardware.precision for run in chain(*study.compared.values())),
        recipes=_collect_recipes(study),
        carried_over_count=sum(bool(record.carried_over) for record in records),
    )


def _describe_origin(summary: DataSummary, role: str) -> str:
    if summary.synthetic or role == "vectors":
        return "generated" if summary.synthetic else "word vectors"
    name = _OFFICIAL_SQUAD.get(summary.sources[role].sha256)
    return f"official SQuAD {name}" if name else "not an official SQuAD file"


def _format_distinct(mappings: Iterable[dict[str, Any]]) -> list[str]:
    return sorted({", ".join(f"{key}: {value}" for key, value in mapping.items()) for mapping in mappings})


def _collect_recipes(study: StudyRuns) -> dict[str, dict[str, Any]]:
    baseline = study.grid.studies[study.name].baseline
    configs = {name: runs[0].record.config for name, runs in study.by_variant.items()}
    names = sorted((n for n in configs if n == baseline or n not in study.compared), key=lambda n: n != baseline)
    return {n: configs[n].get_settings() for n in names}
