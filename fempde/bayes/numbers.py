"""A number as a function of a standard normal coordinate, so that its prior can be any law."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from fempde.inputs.unknowns import Law

FARTHEST = 7.5  # beyond this the normal distribution function rounds to 0 or 1


@dataclass(frozen=True)
class Number:
    """`unit` times the law's quantile at Phi(z)."""

    law: Law
    unit: float = 1.0

    def __call__(self, z: Any) -> Any:
        return self.unit * self.law.ppf(ndtr(np.minimum(np.maximum(z, -FARTHEST), FARTHEST)))

    @property
    def is_range(self) -> bool:
        return bool(np.isfinite(self.law.ppf(np.array([0.0, 1.0]))).all())

    def derivative(self, z: float) -> float:
        if abs(z) >= FARTHEST:
            return 0.0
        density = self.law.pdf(self(z) / self.unit)
        return float(self.unit * np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / density)

    def elasticity(self, z: float) -> float:
        """The derivative of the log. It is 0 for a law that reaches zero or below."""
        return (
            self.derivative(z) / self(z)
            if self.law.ppf(1e-15) > 1e-12 * self(0) / self.unit > 0
            else 0.0
        )

    def coordinate(self, value: Any, margin: float = 0.01) -> Any:
        """The z of a value, kept this share of the prior away from its ends."""
        return ndtri(np.clip(self.law.cdf(value / self.unit), margin, 1 - margin))
