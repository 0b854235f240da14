"""Intervals and bands of Gaussian posteriors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from fempde.arrays import Array

DRAWS = 4000  # a band's level is then good to about 0.003


@dataclass(frozen=True)
class Normal:
    """The posterior of one number."""

    value: float
    sd: float

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central interval of the probability `level`."""
        reach = float(special.ndtri((1 + level) / 2)) * self.sd
        return self.value - reach, self.value + reach

    def summary(self) -> dict[str, Any]:
        return {"value": self.value, "sd": self.sd, "interval": self.interval()}


def simultaneous_quantile(covariance: Array, level: float, generator: np.random.Generator) -> float:
    """The number of standard deviations within which all entries lie with this probability."""
    levels, vectors = np.linalg.eigh(covariance)
    errors = generator.standard_normal((DRAWS, len(levels))) @ (vectors * np.sqrt(levels.clip(0))).T
    sd = np.sqrt(covariance.diagonal())
    return float(np.quantile(np.abs(errors / np.where(sd > 0, sd, np.inf)).max(axis=1), level))
