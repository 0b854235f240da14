"""theta as a function of a standard normal coordinate, so that its prior can be any law."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from fempde.arrays import Array

FARTHEST = 7.5  # beyond this the normal distribution function rounds to 0 or 1


class Law(Protocol):
    """What is used of a frozen SciPy distribution."""

    def ppf(self, q: Any) -> Any: ...
    def cdf(self, x: Any) -> Any: ...
    def pdf(self, x: Any) -> Any: ...


@dataclass(frozen=True)
class LogUniform:
    """As SciPy's, which costs too much to import and to call inside a sampler."""

    low: float
    high: float

    def ppf(self, q: Array) -> Array:
        return self.low * (self.high / self.low) ** q

    def cdf(self, x: Array) -> Array:
        return np.clip(np.log(x / self.low) / np.log(self.high / self.low), 0, 1)

    def pdf(self, x: Array) -> Array:
        return 1 / (x * np.log(self.high / self.low))


@dataclass(frozen=True)
class Diffusivity:
    law: Law

    def __call__(self, z: Any) -> Any:
        return self.law.ppf(ndtr(np.minimum(np.maximum(z, -FARTHEST), FARTHEST)))

    def slope(self, z: float) -> float:
        if abs(z) >= FARTHEST:
            return 0.0
        return float(np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / self.law.pdf(self(z)))

    def coordinate(self, theta: Array) -> Array:
        return ndtri(np.clip(self.law.cdf(theta), 0.01, 0.99))
