"""Outside systems' predictions beside a study's variants, with paired intervals."""

import numpy as np
import pandas as pd

from qa.analysis.contrasts import make_difference_contrast
from qa.analysis.multiplicity import ContrastFamily
from qa.analysis.statistics import MIN_SEEDS, VarianceModel, sum_by_passage
from qa.analysis.study import StudyRuns
from qa.analysis.verdicts import LEAKED_TEST, MEASUREMENT_KEYS, TOO_FEW_SEEDS, measure_contrast
from qa.paths import resolve_local_path
from qa.scoring.files import score_prediction_file
from qa.scoring.scored import EM, F1

_COLUMNS = ["system", "variant", "files", "f1", "em", *MEASUREMENT_KEYS]


def build_system_table(study: StudyRuns) -> pd.DataFrame:
    """The systems form a family of their own, so adding one changes no verdict on a variant."""
    systems = {name: system for name, system in study.grid.systems.items() if system.than in study.by_variant}
    if not systems or study.data.summary.synthetic:
        return pd.DataFrame(columns=_COLUMNS)
    test = study.splits["test"]
    scores = {
        f"system {name}": np.array(
            [
                score_prediction_file(resolve_local_path(path), test.ids, test.golds, test.language)
                for path in s.predictions
            ]
        )
        for name, s in systems.items()
    }
    variants = {name: np.array([run.test.scores for run in runs]) for name, runs in study.by_variant.items()}
    contrasts = {name: make_difference_contrast(f"system {name}", system.than) for name, system in systems.items()}
    model = VarianceModel(*sum_by_passage({n: s[..., F1] for n, s in (variants | scores).items()}, study.data.passages))
    family, rows = ContrastFamily(contrasts.values(), {"f1": model}), []
    for name, system in systems.items():
        own, estimate = scores[f"system {name}"], model.estimate_contrast(dict(contrasts[name].weights))
        row = {"system": system.title or name, "variant": system.than, "files": len(own), "difference": estimate.value}
        row |= {"f1": own[..., F1].mean(), "em": own[..., EM].mean()}
        if study.has_leaked_test or len(study.grid.seeds) < MIN_SEEDS or not study.compared:
            rows.append(row | {"verdict": LEAKED_TEST if study.has_leaked_test else TOO_FEW_SEEDS})
        else:
            rows.append(row | measure_contrast(estimate, family, study.margin))
    return pd.DataFrame(rows, columns=_COLUMNS)
