"""What each variant's search tried and chose."""

import pandas as pd

from qa.analysis.study import StudyRuns
from qa.config.run import format_setting
from qa.runs.search_record import get_best_score

_COLUMNS = ["variant", "trial", "state", "is_chosen", "settings", "metric", "dev_score", "evaluations"]


def build_trial_table(study: StudyRuns) -> pd.DataFrame:
    rows = []
    for variant, search in study.searches.items():
        for index, trial in enumerate(search.trials):
            settings = "; ".join(f"{key}: {format_setting(value, 'none')}" for key, value in trial.settings.items())
            score = get_best_score(trial.scores, search.higher_is_better) if trial.scores else None
            is_chosen = index == search.chosen_trial
            rows.append([variant, index, trial.state, is_chosen, settings, search.metric, score, len(trial.scores)])
    return pd.DataFrame(rows, columns=_COLUMNS)
