"""Finding a trained model: a run of a project, or an exported directory. No torch."""

import os
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from qa.analysis.thresholds import find_smoothed_threshold
from qa.config.data import load_data_config
from qa.config.grid import Grid
from qa.config.params import read_params
from qa.config.run import RunConfig
from qa.data.download import fetch_source
from qa.data.prepared import PreparedDataset
from qa.data.sources import get_sources
from qa.errors import UserError, format_suggestion
from qa.files import hash_json
from qa.inference.verification import EXPECTED_OUTPUT_COUNT, ExpectedOutput
from qa.paths import PARAMS, VECTOR_TABLES, ProjectPaths, get_downloads_directory
from qa.runs.fingerprint import compute_code_fingerprint
from qa.runs.record import RECORD, WEIGHTS, RunRecord, load_predictions
from qa.scoring.scored import ScoredPredictions

MODEL = "model.json"


class ExportRecord(RunRecord):
    """model.json: the run's record, with the no-answer threshold that the export uses."""

    threshold: float
    is_threshold_tuned: bool | None = None  # absent from older exports
    expected_outputs: list[ExpectedOutput] = []  # empty in older exports


@dataclass(frozen=True)
class ModelArtifact:
    """An exported directory."""

    directory: Path
    record: RunRecord

    @property
    def config(self) -> RunConfig:
        return self.record.config

    @property
    def threshold(self) -> float:
        assert isinstance(self.record, ExportRecord)
        return self.record.threshold

    @property
    def is_threshold_tuned(self) -> bool:
        assert isinstance(self.record, ExportRecord)
        return self.record.is_threshold_tuned or self.threshold == self.record.dev_threshold

    def get_expected_outputs(self) -> list[ExpectedOutput]:
        assert isinstance(self.record, ExportRecord)
        return self.record.expected_outputs

    def get_vectors_directory(self) -> Path | None:
        """The directory of its `VectorTable`, or None if its vectors were trained from scratch."""
        return self.directory if "vectors" in self.record.data.sources else None


class ProjectRun(ModelArtifact):
    @cached_property
    def _location(self) -> tuple[Path, ProjectPaths]:
        """Its project's directory, and its profile."""
        directory = self.directory.resolve()
        root, paths = directory.parent.parent.parent.parent, ProjectPaths(directory.parent.parent.name)
        if (root / PARAMS).exists() and not (root / paths.grid).exists():
            raise UserError(f"{root / paths.grid} is missing. Correct any error in params.yaml, and run `dvc repro`.")
        if not (root / paths.grid).exists():
            raise UserError(f"{self.directory} is not inside its project. To move a run, use `qa export`.")
        return root, paths

    @property
    def threshold(self) -> float:
        """The report's. If the project no longer has the run's dev questions, it is the raw argmax of its record."""
        root, paths = self._location
        chosen = Grid.load(root / paths.grid).evaluation.threshold
        if chosen != "tuned" and self.config.model.null_token:
            return chosen
        if not (self.config.model.null_token and self._current_data):
            return self.record.dev_threshold
        dev, predictions = self._current_data.get_split("dev"), load_predictions(self.directory)["dev"]
        return find_smoothed_threshold(ScoredPredictions(dev, predictions, self.config.recipe.decoding, 0))

    @property
    def is_threshold_tuned(self) -> bool:
        root, paths = self._location
        return Grid.load(root / paths.grid).evaluation.threshold == "tuned"

    @cached_property
    def _current_data(self) -> PreparedDataset | None:
        """The project's prepared data, if it is what the run was trained on."""
        root, paths = self._location
        with suppress(OSError):
            data = PreparedDataset(root / paths.get_prepared_directory(self.config.study))
            if data.summary.has_same_training_data(self.record.data):
                return data
        return None

    def get_expected_outputs(self) -> list[ExpectedOutput]:
        """Its recorded predictions for the shortest dev passages, if the code has changed since it was trained."""
        if self.record.code == compute_code_fingerprint(self.config) or not self._current_data:
            return []
        dev, predictions = self._current_data.get_split("dev"), load_predictions(self.directory)["dev"]
        indices = dev.examples["passage_length"].argsort(stable=True)[:EXPECTED_OUTPUT_COUNT].tolist()
        return [ExpectedOutput.from_predictions(dev.questions[i], dev.passages[i], predictions, i) for i in indices]

    def get_vectors_directory(self) -> Path | None:
        """Made from the study's source the first time that any run needs it."""
        from qa.data.vector_table import INDEX, write_table

        if "vectors" not in self.record.data.sources:
            return None
        # An edit to words that the study does not use changes the file but not the run.
        summary = self._current_data.summary if self._current_data else self.record.data
        (root, paths), study, source = self._location, self.config.study, summary.sources["vectors"]
        table = root / VECTOR_TABLES / hash_json([source.sha256, source.member])[:16]
        table.mkdir(parents=True, exist_ok=True)
        with FileLock(table / "lock"):
            if not (table / INDEX).exists():
                with chdir(root):
                    config = load_data_config(paths.get_data_config_path(study))
                    path, found = (
                        fetch_source(
                            get_sources(config, paths.get_raw_directory(study))["vectors"], get_downloads_directory()
                        )
                        if config and config.has_vectors
                        else (None, None)
                    )
                    if not path or found != source.sha256:
                        raise UserError(
                            f"{self.directory} was trained with {source.name}, which {study} no longer uses."
                        )
                    write_table(path, source.member, table)
        return table


def find_model(name: str | os.PathLike[str]) -> ModelArtifact:
    """A directory, or in a project a run such as `baseline-0`, or a variant for its first seed."""
    directory = Path(name)
    if (directory / MODEL).exists():
        return ModelArtifact(directory, ExportRecord.read_file(directory / MODEL))
    if not (directory / RECORD).exists():
        directory = _find_project_run(str(name))
    if not (directory / WEIGHTS).exists():
        variant, _, seed = directory.resolve().name.rpartition("-")
        raise UserError(
            f"{directory} has a record but no weights. Train them with "
            f"`qa sweep --retrain --variants {variant} --seeds {seed}`."
        )
    return ProjectRun(directory, RunRecord.load(directory))


def _find_project_run(name: str) -> Path:
    if not PARAMS.exists():
        raise UserError(f"{name} is neither an exported model nor a run's directory, such as data/cpu/runs/baseline-0.")
    params = read_params(PARAMS)
    paths = ProjectPaths(params.profile)
    finished = {
        path.parent.name: path.parent
        for runs in (paths.runs, paths.generated_runs)
        for path in runs.glob(f"*/{RECORD}")
    }
    if directory := finished.get(name) or finished.get(paths.get_run_directory(name, params.seeds[0]).name):
        return directory
    hint = (
        format_suggestion(name, finished)
        if finished
        else "Run `dvc repro`, or name a run's or an exported model's directory."
    )
    raise UserError(f"There is no finished run `{name}` in {paths.runs}. {hint}")
