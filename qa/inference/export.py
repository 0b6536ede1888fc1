"""A run as a self-contained directory, with a model card."""

import shutil
from pathlib import Path
from random import Random

import yaml

from qa.analysis.provenance import get_data_label
from qa.data.vector_table import INDEX, MATRIX
from qa.errors import UserError
from qa.files import write_atomically, write_text
from qa.inference.answerer import LoadedModel
from qa.inference.model_loader import MODEL, ExportRecord, ModelArtifact
from qa.inference.verification import EXPECTED_OUTPUT_COUNT
from qa.report.blocks import Block, Bullets, Heading, Paragraph, Table
from qa.report.formats import render_markdown
from qa.runs.record import WEIGHTS

_USE = """
```python
import qa

qa.load("path/to/this/directory").answer("Who built it?", "It was built in 1874 by a mason.")
```
"""


def export_model(artifact: ModelArtifact, directory: Path) -> None:
    """The directory appears whole or not at all."""
    if directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise UserError(f"{directory} already exists and is not empty. Name a new directory.")
    model, vectors = LoadedModel(artifact), artifact.get_vectors_directory()
    expected_outputs = model.compute_outputs(_generate_inputs(model.vocabulary.question_words))
    fields = {"threshold": artifact.threshold, "is_threshold_tuned": artifact.is_threshold_tuned}
    record = ExportRecord.model_validate(dict(artifact.record) | fields | {"expected_outputs": expected_outputs})
    with write_atomically(directory.absolute()) as temporary:
        temporary.mkdir()
        for path in (artifact.directory / WEIGHTS, *([vectors / MATRIX, vectors / INDEX] if vectors else [])):
            shutil.copyfile(path, temporary / path.name)
        record.write_file(temporary / MODEL)
        write_text(temporary / "README.md", render_model_card(record))


def _generate_inputs(words: list[str]) -> list[tuple[str, str]]:
    """Return random questions and contexts made of `words`, so that an export quotes none of its data."""
    random = Random(0)
    contexts = [random.choices(words, k=20 + 9 * index) for index in range(EXPECTED_OUTPUT_COUNT)]
    return [
        (" ".join([words[0], *context[index : index + 5]]), " ".join(context)) for index, context in enumerate(contexts)
    ]


def render_model_card(record: ExportRecord) -> str:
    data, model, label = record.data, record.config.model, get_data_label(record.data)
    point = record.get_chosen_point()
    scores = [[f"{score:.1f}" for score in (point.dev_em, point.dev_f1, point.dev_best_f1)]]
    sources = [[role, source.name, source.sha256] for role, source in data.sources.items()]
    abstaining = (
        f"It gives no answer where log P(none) − log P(best span) exceeds {record.threshold:.2f}."
        if model.null_token
        else "It was trained to answer every question, and does so even where the passage has no answer."
    )
    is_threshold_tuned = model.null_token and bool(record.is_threshold_tuned)
    opening: list[Block] = [
        Heading(1, f"An extractive question-answering model ({label})"),
        *[Paragraph("It learnt a generated corpus, and is of no use on real text.", warning=True)] * data.synthetic,
        Paragraph(
            f"It picks a span of a passage in the language “{data.language}”. It has {record.parameters:,} trained "
            f"parameters, and was trained by bidaf-ablation on {record.training_examples:,} questions with "
            f"seed {record.seed}."
        ),
    ]
    rest: list[Block] = [
        Heading(2, "Scores"),
        Table(
            "scores",
            f"On the {data.splits['dev'].questions:,} dev questions ({label}). They chose the checkpoint"
            f"{' and the threshold' * is_threshold_tuned}, so these scores are optimistic. "
            "The project's report has the held-out ones.",
            ["EM", "F1", "F1 at dev's best threshold"],
            scores,
            [True] * 3,
        ),
        Heading(2, "Limits"),
        Bullets(
            [
                abstaining,
                "Its confidence is not calibrated. Expect lower scores on text unlike its training data.",
                "The licences of the training data and of any word vectors, which it holds a copy of, apply to it.",
            ]
        ),
        Heading(2, "Data"),
        Table("sources", "What it was made from.", ["role", "file", "SHA-256"], sources, [False] * 3),
        Heading(2, "Settings"),
    ]
    settings = yaml.safe_dump(record.config.model_dump(mode="json"), sort_keys=False)
    return f"{render_markdown(opening)}{_USE}\n{render_markdown(rest, latex_links=False)}\n```yaml\n{settings}```\n"
