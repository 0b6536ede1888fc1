"""What a variant's hyperparameter search leaves: its trials, and so its tuned settings. No torch or Optuna."""

from pathlib import Path
from typing import Any, Literal

from qa.config.run import RunConfig
from qa.stored import StoredModel


class TrialRecord(StoredModel):
    format: Literal[1] = 1
    settings: dict[str, Any]  # those of the search space
    fingerprint: str  # of the variant with `settings`
    state: Literal["complete", "pruned", "diverged"]
    scores: list[float]  # the variant's `select_by` on dev, at each evaluation


class SearchRecord(StoredModel):
    format: Literal[1] = 1
    key: str  # a hash of the variant's untuned fingerprint, the space, the budget and the sampler's seed
    optuna_version: str
    metric: str
    higher_is_better: bool
    trials: list[TrialRecord]
    chosen_trial: int  # an index into `trials`

    def apply_to(self, config: RunConfig) -> RunConfig:
        return config.replace_settings(self.trials[self.chosen_trial].settings)


def get_best_score(scores: list[float], higher_is_better: bool) -> float:
    return max(scores) if higher_is_better else min(scores)


def apply_tuned_settings(config: RunConfig, search_path: Path) -> RunConfig:
    """A variant that is not tuned has no file at `search_path`."""
    return SearchRecord.read_file(search_path).apply_to(config) if search_path.exists() else config
