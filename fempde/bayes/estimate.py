"""The posterior of one number."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array


@dataclass(frozen=True, eq=False)
class Estimate:
    """Equally weighted values: a sampler's draws, or evenly spaced quantiles of a known law."""

    samples: Array

    @property
    def mean(self) -> float:
        return float(self.samples.mean())

    @property
    def sd(self) -> float:
        return float((self.samples - self.samples.flat[0]).std())

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central credible interval."""
        low, high = np.quantile(self.samples, [(1 - level) / 2, (1 + level) / 2], method="hazen")
        return float(low), float(high)

    def density(self, x: Array) -> Array:
        """A kernel estimate, about values drawn in so that it keeps their variance."""
        width = 1.06 * self.samples.size**-0.2
        centres = self.mean + np.sqrt(1 - width**2) * (self.samples.ravel() - self.mean)
        z = (np.asarray(x)[..., None] - centres) / (width * self.sd)
        return np.exp(-(z**2) / 2).mean(axis=-1) / (width * self.sd * np.sqrt(2 * np.pi))

    def scaled(self, factor: float) -> Estimate:
        return Estimate(factor * self.samples)

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"{self.mean:.6g} +- {self.sd:.2g} (95%: {low:.6g} to {high:.6g})"
