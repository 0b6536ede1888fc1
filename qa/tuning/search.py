"""One variant's search. Its trials run one after another, so the result does not depend on the number of workers.

Optuna keeps no database here. A search resumes by replaying its seeded sampler over the stored trials.
"""

from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from qa.config.tuning import Range, Tuning
from qa.errors import UserError
from qa.files import hash_json
from qa.paths import ProjectPaths
from qa.runs.fingerprint import compute_variant_fingerprint, load_untuned_variant
from qa.runs.search_record import SearchRecord, TrialRecord, get_best_score
from qa.scoring.metric import is_higher_better
from qa.tuning.trial import TrialJob, TrialStore, create_study, report_trial

TRIAL_SEED = 2**32  # above any of `seeds`, so no reported run is the one that won the search
_RANDOM_TRIALS = 5  # before TPE starts
_SIGNIFICANT_DIGITS = 3  # so that a paper can state the very value that was trained


class Search:
    def __init__(self, paths: ProjectPaths, variant: str, tuning: Tuning) -> None:
        self.variant, self.tuning, self._paths = variant, tuning, paths
        self.config, self.data = load_untuned_variant(paths, variant)
        self._key = hash_json([self._compute_fingerprint({}), tuning.model_dump(mode="json")])
        self._higher_is_better = is_higher_better(self.config.recipe.select_by)
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=tuning.seed)
        self._study = create_study(self._higher_is_better, sampler)
        self._study.enqueue_trial(self._encode_declared_settings())
        self._pending: optuna.Trial | None = None
        self._committed = self._load_committed_record()
        self.trials = list(self._committed.trials) if self._committed else []

    def get_next_trial(self) -> TrialStore | None:
        """Take up the stored trials, and return the first that needs training."""
        while len(self.trials) < self.tuning.trials:
            trial = self._pending = self._pending or self._study.ask(self._build_distributions())
            store = self.create_trial(self._decode_settings(trial.params))
            repeated = (record for record in self.trials if record.settings == store.job.settings)
            if (record := next(repeated, None) or store.load_result()) is None:
                return store
            report_trial(self._study, trial, record)
            self.trials.append(record)
            self._pending = None
        return None

    def create_trial(self, settings: dict[str, Any]) -> TrialStore:
        name, fingerprint = f"{self.variant}+trial{len(self.trials)}", self._compute_fingerprint(settings)
        history = hash_json([fingerprint, settings, [record.model_dump() for record in self.trials]])
        job = TrialJob(
            name=name,
            config=self.config.replace_settings(settings),
            seed=TRIAL_SEED,
            fingerprint=fingerprint,
            prepared=self.data.directory,
            work=self._paths.work_root / f"{name}-{history[:12]}",
            settings=settings,
            earlier_trials=tuple(self.trials),
            higher_is_better=self._higher_is_better,
        )
        return TrialStore(job, self.variant)

    def to_record(self) -> SearchRecord:
        """Call it once `get_next_trial` returns None. Of equal trials, the earliest is chosen."""
        if self._committed:
            return self._committed
        scores = {
            index: get_best_score(trial.scores, self._higher_is_better)
            for index, trial in enumerate(self.trials)
            if trial.state == "complete"
        }
        if not scores:
            raise UserError(f"Every trial of {self.variant} diverged. Lower `learning_rate` in the study's `tuning`.")
        best = get_best_score(list(scores.values()), self._higher_is_better)
        return SearchRecord(
            key=self._key,
            optuna_version=optuna.__version__,
            metric=self.config.recipe.select_by,
            higher_is_better=self._higher_is_better,
            trials=self.trials,
            chosen_trial=next(index for index, score in scores.items() if score == best),
        )

    def _compute_fingerprint(self, settings: dict[str, Any]) -> str:
        return compute_variant_fingerprint(self.config.replace_settings(settings), self.data)

    def _is_current(self, trial: TrialRecord) -> bool:
        """A layer that only the search space enables is in no other fingerprint."""
        return trial.fingerprint == self._compute_fingerprint(trial.settings)

    def _load_committed_record(self) -> SearchRecord | None:
        with suppress(FileNotFoundError):
            record = SearchRecord.read_file(self._paths.get_search_record_path(self.variant))
            if record.key == self._key and all(map(self._is_current, record.trials)):
                return record
        return None

    def _build_distributions(self) -> dict[str, BaseDistribution]:
        """Choices are numbered, since Optuna takes only scalars."""
        distributions: dict[str, BaseDistribution] = {}
        for setting, domain in sorted(self.tuning.space.items()):
            if not isinstance(domain, Range):
                distributions[setting] = CategoricalDistribution(range(len(domain)))
            elif isinstance(domain.low, int):
                distributions[setting] = IntDistribution(domain.low, int(domain.high), log=domain.log)
            else:
                distributions[setting] = FloatDistribution(domain.low, domain.high, log=domain.log)
        return distributions

    def _encode_declared_settings(self) -> dict[str, Any]:
        """The first trial has the variant's own values, as far as the space includes them."""
        encoded: dict[str, Any] = {}
        for setting, domain in self.tuning.space.items():
            value = self.config.get_setting(setting)
            if not isinstance(domain, Range):
                encoded |= {setting: domain.index(value)} if value in domain else {}
            elif isinstance(value, int | float) and domain.low <= value <= domain.high:
                encoded[setting] = value
        return encoded

    def _decode_settings(self, encoded: dict[str, Any]) -> dict[str, Any]:
        settings = {}
        for setting, domain in sorted(self.tuning.space.items()):
            value = encoded[setting]
            if not isinstance(domain, Range):
                value = domain[value]
            elif isinstance(value, float) and value != self.config.get_setting(setting):
                value = min(max(float(f"{value:.{_SIGNIFICANT_DIGITS}g}"), domain.low), domain.high)
            settings[setting] = value
        return settings


def create_searches(paths: ProjectPaths, tunings: dict[str, Tuning]) -> dict[str, Search]:
    return {variant: Search(paths, variant, tuning) for variant, tuning in tunings.items()}
