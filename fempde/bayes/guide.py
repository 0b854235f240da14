"""A stand-in for the likelihood that solves nothing, to steer the sampler's proposals.

Readings are nearly linear in f, and what keeps a posterior from normal is mostly that f = link(F)
is not linear in F. The guide is the quadratic model with that bend put back.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.gaussian import Marginal, Quadratic
from fempde.bayes.links import Link

FLATTEST = 1e-3  # of the link's mean slope: where it is flatter, no change of F imitates the bend


@dataclass(frozen=True, eq=False)
class Bend:
    """What the link of one field F adds to its tangent, at some points."""

    link: Link
    indices: Indices  # of F's coefficients
    table: Array  # its directions at the points: `modes` modes, and then sums of them
    centre: Array  # the coefficients at which the tangent is taken
    modes: int

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """That, and its derivative in F, for x along the last axis."""
        F, (intercept, slope) = x[..., self.indices] @ self.table, self._tangent
        return self.link(F) - intercept - slope * F, self.link.derivative(F) - slope

    @cached_property
    def in_f(self) -> Array:
        """From values at the points to the coefficients of their modes."""
        return np.linalg.pinv(self.table[: self.modes], rcond=1e-3)

    @cached_property
    def in_F(self) -> Array:
        """From values at the points to the change of F's modes that gives f the same modes."""
        table, slope = self.table[: self.modes], self._tangent[1]
        gram = table * (slope + FLATTEST * slope.mean()) @ table.T
        return table.T @ np.linalg.pinv(gram, rcond=1e-6, hermitian=True)

    @cached_property
    def _tangent(self) -> tuple[Array, Array]:
        F = self.centre @ self.table
        slope = self.link.derivative(F)
        return self.link(F) - slope * F, slope


@dataclass(frozen=True, eq=False)
class Guide:
    quadratic: Quadratic
    bends: list[Bend]

    def misfit(self, x: Array, marginal: Marginal | None = None) -> tuple[float, Array]:
        bent, found = x.copy(), [(bend, *bend(x)) for bend in self.bends]
        for bend, curvature, _ in found:
            bent[bend.indices[: bend.modes]] += curvature @ bend.in_F
        value, gradient = self.quadratic(bent, marginal)
        for bend, _, change in found:
            by_point = bend.in_F @ gradient[bend.indices[: bend.modes]]
            gradient[bend.indices] += bend.table @ (by_point * change)
        return value, gradient
