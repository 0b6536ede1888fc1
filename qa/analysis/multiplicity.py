"""The single-step max-t correction, which is close to Dunnett's where every contrast has the same control."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from qa.analysis.contrasts import Contrast
from qa.analysis.statistics import ALPHA, VarianceModel

_DRAW_COUNT = 2**16
# Each contrast has its own estimated standard error, so the t statistics are less dependent than their numerators.
_INDEPENDENT_SHARE = 0.25


@lru_cache(maxsize=256)
def _draw_noise(index: int) -> np.ndarray:
    return np.random.default_rng(index).standard_normal(_DRAW_COUNT, np.float32)


class ContrastFamily:
    """Contrasts that are tested together. Each keeps its own degrees of freedom, through a Gaussian copula.

    Their correlation follows from the variants that they share. Different measures count as independent, which is
    conservative by Šidák's inequality. `models` are by measure, and need not have every variant.
    """

    def __init__(self, contrasts: Iterable[Contrast], models: Mapping[str, VarianceModel]) -> None:
        self.contrasts, self._models = set(contrasts), models

    @cached_property
    def _maxima(self) -> np.ndarray:
        """Simulated values of the largest |z| when no contrast has an effect."""
        keys = sorted({(contrast.measure, name) for contrast in self.contrasts for name, _ in contrast.weights})
        noise, maxima = {key: _draw_noise(index) for index, key in enumerate(keys)}, np.zeros(_DRAW_COUNT, np.float32)
        for index, contrast in enumerate(
            sorted(self.contrasts, key=lambda c: (c.measure, sorted(c.weights))), len(keys)
        ):
            model = self._models.get(contrast.measure)
            loadings = {
                name: weight * ((model and model.get_seed_variance(name)) or 1) ** 0.5
                for name, weight in sorted(contrast.weights)
            }
            norm = sum(loading**2 for loading in loadings.values()) ** 0.5
            z = sum(loading / norm * noise[contrast.measure, name] for name, loading in loadings.items())
            z = (1 - _INDEPENDENT_SHARE) ** 0.5 * z + _INDEPENDENT_SHARE**0.5 * _draw_noise(index)
            np.maximum(maxima, np.abs(z), out=maxima)
        return maxima

    @cached_property
    def alpha(self) -> float:
        """The level for each contrast at which all their intervals hold together with probability 1 − ALPHA."""
        if len(self.contrasts) < 2:
            return ALPHA
        simulated = 2 * ndtr(-float(np.quantile(self._maxima, 1 - ALPHA)))
        return float(np.clip(simulated, 1 - (1 - ALPHA) ** (1 / len(self.contrasts)), ALPHA))

    def adjust_p_value(self, p_value: float) -> float:
        if len(self.contrasts) < 2 or p_value == 1:
            return p_value
        simulated = (np.count_nonzero(self._maxima >= -ndtri(p_value / 2)) + 1) / (_DRAW_COUNT + 1)
        return float(np.clip(simulated, p_value, -np.expm1(len(self.contrasts) * np.log1p(-p_value))))
