"""The posterior of the absorption f."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from dolfinx import fem

from fempde.arrays import Array
from fempde.bayes.links import Softplus
from fempde.pde.space import Space

BAND_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class AbsorptionPosterior:
    """Draws of f = link(coefficients @ basis). A draw's size does not grow with the mesh."""

    space: Space  # whole on this rank
    basis: Array  # (modes, dofs)
    coefficients: Array  # (chains, draws, modes)
    link: Softplus
    varies: bool | None  # whether the data show f to vary; None when f was taken as constant

    @property
    def mean(self) -> fem.Function:
        return self.space.function(self._summaries[0], "absorption_mean")

    @property
    def sd(self) -> fem.Function:
        return self.space.function(self._summaries[1], "absorption_sd")

    def band(self, level: float = 0.95) -> tuple[fem.Function, fem.Function]:
        """The pointwise central credible band."""
        low, high = (self._summaries if level == 0.95 else self._summarise(level))[2:]
        name = "absorption_{}".format
        return self.space.function(low, name("lower")), self.space.function(high, name("upper"))

    def draws(self, points: Array) -> Array:
        """f at the points, by (draw, point)."""
        at_points = self.space.evaluation(*self.space.mesh.locate(points)) @ self.basis.T
        return self.link(self.coefficients.reshape(-1, len(self.basis)) @ at_points.T)

    @cached_property
    def _summaries(self) -> Array:
        return self._summarise(0.95)

    def _summarise(self, level: float) -> Array:
        every = self.coefficients.reshape(-1, len(self.basis))
        some = every[:: max(1, len(every) // BAND_DRAWS)]
        parts = []
        for first in range(0, self.space.size, 2000):
            f = self.link(self.basis[:, first : first + 2000].T @ some.T)
            band = np.quantile(f, [(1 - level) / 2, (1 + level) / 2], axis=1)
            parts.append(np.vstack([f.mean(axis=1), f.std(axis=1), band]))
        return np.hstack(parts)
