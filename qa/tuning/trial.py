"""One trial as a job of the sweep. It trains on train and dev, and leaves only its dev scores."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import optuna
from filelock import BaseFileLock

from qa.data.prepared import PreparedDataset
from qa.errors import DivergenceError, UserError
from qa.runs.job import Job
from qa.runs.search_record import TrialRecord, get_best_score

if TYPE_CHECKING:
    from qa.training.checkpoint import TrainingState
    from qa.training.loop import ProgressCallback

_UNPRUNED_TRIALS = 3  # the first ones, which give the pruner its medians
_UNPRUNED_EVALUATIONS = 1  # the first of each trial, where many models have yet to learn anything

optuna.logging.set_verbosity(optuna.logging.ERROR)


class _TrialPrunedError(Exception):
    """Carries the scores so far out of the training loop."""


def create_study(higher_is_better: bool, sampler: optuna.samplers.BaseSampler | None = None) -> optuna.Study:
    pruner = optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _UNPRUNED_EVALUATIONS)
    return optuna.create_study(sampler=sampler, pruner=pruner, direction="maximize" if higher_is_better else "minimize")


def report_trial(study: optuna.Study, trial: optuna.Trial, record: TrialRecord) -> None:
    """A diverged trial counts as pruned with no score, which the sampler ranks last."""
    for index, score in enumerate(record.scores):
        trial.report(score, index)
    if record.state == "complete":
        study.tell(trial, get_best_score(record.scores, study.direction.name == "MAXIMIZE"))
    else:
        study.tell(trial, state=optuna.trial.TrialState.PRUNED)


@dataclass(frozen=True)
class TrialJob(Job):
    """It carries the earlier trials, so that any worker prunes it alike with no shared storage."""

    settings: dict[str, Any]
    earlier_trials: tuple[TrialRecord, ...]
    higher_is_better: bool

    @property
    def result_path(self) -> Path:
        return self.finished / "trial.json"

    def count_scores_until_pruned(self, scores: list[float]) -> int | None:
        study = create_study(self.higher_is_better)
        for record in self.earlier_trials:
            report_trial(study, study.ask(), record)
        trial = study.ask()
        for index, score in enumerate(scores):
            trial.report(score, index)
            if trial.should_prune():
                return index + 1
        return None

    def _train(self, data: PreparedDataset, on_progress: "ProgressCallback") -> None:
        from qa.training.loop import train_trial

        scores: list[float] = []

        def update_scores(state: "TrainingState") -> None:
            scores[:] = [point.get_dev_score(self.config.recipe.select_by) for point in state.curve]

        def check_pruning(step: int, total_steps: int, state: "TrainingState") -> None:
            on_progress(step, total_steps, state)
            if len(state.curve) > len(scores) and step < total_steps:
                update_scores(state)
                if self.count_scores_until_pruned(scores):
                    raise _TrialPrunedError

        outcome: Literal["complete", "pruned", "diverged"] = "complete"
        try:
            update_scores(train_trial(self.config, data, self.seed, self.checkpoint, check_pruning))
            count = self.count_scores_until_pruned(scores[:-1])  # a resumed trial may have passed that evaluation
        except _TrialPrunedError:
            count = self.count_scores_until_pruned(scores)
        except DivergenceError:
            outcome, count = "diverged", 0
        outcome = "pruned" if count else outcome
        record = TrialRecord(settings=self.settings, fingerprint=self.fingerprint, state=outcome, scores=scores[:count])
        record.write_file(self.result_path)
        self.checkpoint.unlink(missing_ok=True)


@dataclass(frozen=True)
class TrialStore:
    """What the scheduler needs of a trial."""

    job: TrialJob
    variant: str

    @cached_property
    def lock(self) -> BaseFileLock:
        return self.job.create_lock()

    def load_result(self) -> TrialRecord | None:
        try:
            return TrialRecord.read_file(self.job.result_path)
        except (FileNotFoundError, UserError):
            return None

    def materialize_output(self) -> str | None:
        if (record := self.load_result()) is None:
            return None
        settings = ", ".join(f"{key}={value}" for key, value in record.settings.items())
        if not record.scores:
            return f"{settings}: {record.state}"
        score = get_best_score(record.scores, self.job.higher_is_better)
        return f"{settings}: {record.state}, dev {self.job.config.recipe.select_by} {score:.2f}"
