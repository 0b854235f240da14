"""The posterior of the absorption f."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from dolfinx import fem
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.bayes.links import Link
from fempde.domain.simplex import volume_factor
from fempde.errors import InputError
from fempde.pde.fields import FieldLike, as_field
from fempde.pde.space import Space
from fempde.report.layout import lattice

BAND_DRAWS = 1000
_STRATA = 50
_MEAN_POINTS = 20_000
_DOFS_AT_ONCE = 256  # so that the draws at them stay in the cache


@dataclass(frozen=True, eq=False)
class AbsorptionPosterior:
    """Draws of f = link(coefficients @ basis). A draw's size does not grow with the mesh."""

    space: Space  # whole on this rank
    basis: Array  # (modes, dofs)
    coefficients: Array  # (chains, draws, modes)
    link: Link
    varies: bool | None  # whether the data show f to vary; None when f was taken as constant

    @property
    def mean(self) -> fem.Function:
        return self.space.function(self.summaries[0], "absorption_mean")

    @property
    def sd(self) -> fem.Function:
        return self.space.function(self.summaries[1], "absorption_sd")

    @property
    def constant(self) -> Estimate:
        """The posterior of f when it was taken as constant."""
        return Estimate(self.link(self.coefficients @ self.basis[:, 0]))

    def band(self, level: float = 0.95) -> tuple[fem.Function, fem.Function]:
        """The pointwise central credible band."""
        low, high = (self.summaries if level == 0.95 else self.summarise(self.basis, level))[2:]
        name = "absorption_{}".format
        return self.space.function(low, name("lower")), self.space.function(high, name("upper"))

    def draws(self, points: Array) -> Array:
        """f at the points, by (draw, point)."""
        return self.link(self.coefficients.reshape(-1, len(self.basis)) @ self._table(points))

    def at(self, point: ArrayLike) -> Estimate:
        """The posterior of f at one point.

        Args:
            point: Its coordinates.
        """
        values = self.link(self.coefficients @ self._table(np.reshape(point, (1, -1))))
        return Estimate(values[..., 0])

    def mean_over(self, region: FieldLike = 1.0) -> Estimate:
        """The posterior of the mean of f over a region, by default the whole domain.

        Args:
            region: The name of one of the mesh's regions, a condition such as "x < 0.5", or any
                field that is nowhere negative, which then weights the mean.
        """
        mesh = self.space.mesh
        named = isinstance(region, str) and region in mesh.regions
        cells = mesh.regions[str(region)] if named else np.arange(len(mesh.cells))
        # The midpoints of small pieces, since a condition's edge may cut through the cells.
        parts = max(round((_MEAN_POINTS / len(cells)) ** (1 / mesh.dimension)), 2)
        nodes, pieces = lattice(mesh.dimension, parts)
        middles = nodes[pieces].mean(axis=1)[:, 1:] / parts
        points, jacobians = mesh.map(middles, cells)
        weight = as_field(1.0 if named else region, "the region")
        weights = weight.at_least(0, points.reshape(-1, points.shape[-1]))
        weights = (weights.reshape(len(cells), -1) * volume_factor(jacobians)).ravel()
        if not len(inside := np.flatnonzero(weights)):
            raise InputError(f"No part of the domain is in {weight.name}.")
        sums = np.zeros(self.coefficients.shape[:2])
        for some in np.array_split(inside, 1 + len(inside) // _DOFS_AT_ONCE):
            cell, middle = np.divmod(some, len(middles))
            table = self.space.evaluation(cells[cell], middles[middle]) @ self.basis.T
            sums += self.link(self.coefficients @ table.T) @ weights[some]
        return Estimate(sums / weights.sum())

    def functional(
        self, rule: Callable[[Array], float], points: ArrayLike | None = None
    ) -> Estimate:
        """The posterior of any number that is a function of f.

        Args:
            rule: Gives that number from the values of one draw of f, as `numpy.max` does.
            points: Where those values are taken, one a row. By default at `space.nodes`.
        """
        table = self.basis if points is None else self._table(points)
        values = [[rule(self.link(draw @ table)) for draw in chain] for chain in self.coefficients]
        return Estimate(np.array(values, dtype=float))

    def _table(self, points: ArrayLike) -> Array:
        """The basis, by (mode, point)."""
        return (self.space.evaluation(*self.space.mesh.locate(points)) @ self.basis.T).T

    @cached_property
    def summaries(self) -> Array:
        """The dofs of the mean, the sd and the two edges of the 95% band."""
        return self.summarise(self.basis)

    def summarise(self, table: Array, level: float = 0.95) -> Array:
        """The same at the places where the basis takes the values `table` (modes, places).

        The link is increasing, so F is sorted and only a few of its quantiles are linked.
        F is drawn about its mean, where single precision loses nothing that matters.
        """
        every = self.coefficients.reshape(-1, len(self.basis))
        centre = every.mean(axis=0)
        count = min(len(every), BAND_DRAWS)
        some = every[np.arange(count) * len(every) // count]
        deviations = np.ascontiguousarray((some - centre).T, dtype=np.float32)
        strata = min(count, _STRATA)
        middles = ((np.arange(strata) + 0.5) * count / strata).astype(int)
        edges = np.clip(np.array([1 - level, 1 + level]) / 2 * count - 0.5, 0, count - 1)
        below, above, share = np.floor(edges).astype(int), np.ceil(edges).astype(int), edges % 1
        parts = []
        for first in range(0, table.shape[1], _DOFS_AT_ONCE):
            basis = table[:, first : first + _DOFS_AT_ONCE]
            mean, ordered = (centre @ basis)[:, None], basis.T.astype(np.float32) @ deviations
            sd = np.sqrt(np.einsum("ij,ij->i", ordered, ordered) / count)[:, None]
            ordered.sort(axis=1)
            # The quantiles miss the far tails, so they are stretched to the draws' own variance.
            few = ordered[:, middles].astype(float)
            few -= few.mean(axis=1, keepdims=True)
            f = self.link(mean + few * sd / few.std(axis=1, keepdims=True).clip(1e-100))
            band = self.link(mean + (1 - share) * ordered[:, below] + share * ordered[:, above])
            parts.append(np.vstack([f.mean(axis=1), f.std(axis=1), band.T]))
        return np.hstack(parts)
