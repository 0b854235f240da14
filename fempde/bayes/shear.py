"""A change of variables that takes the link's curvature out of a posterior.

Readings are nearly linear in f, but f = link(F) is not linear in F. Where other unknowns must
follow f closely, the posterior is a thin, bent sheet. So let them follow by construction:
x = y - response @ curvature(F), where curvature is what the link adds to its tangent. F itself is
left alone, so the Jacobian's determinant is one and the posterior of x is unchanged.
"""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.gaussian import Likelihood, Marginal, Potential
from fempde.bayes.guide import Bend


@dataclass(frozen=True, eq=False)
class Shear:
    """For one field F."""

    bend: Bend
    response: Array  # (coordinate, mode): how a mode of f moves the best fit of those that follow

    def shift(self, curvature: Array) -> Array:
        """x - y, for the link's curvature along the last axis."""
        return -(curvature @ self.bend.in_f) @ self.response.T

    def adjoint(self, change: Array, weights: Array) -> Array:
        """The gradient of weights . shift in F's coefficients, from the curvature's derivative."""
        return -(weights @ self.response @ self.bend.in_f.T * change) @ self.bend.table.T


@dataclass(frozen=True, eq=False)
class Sheared:
    """The likelihood of y under the prior of x. The prior of those that follow must be fixed."""

    likelihood: Likelihood
    shears: list[Shear]
    mean: Array
    variance: Array

    @property
    def linear(self) -> Indices:
        return self.likelihood.linear

    def position(self, y: Array) -> Array:
        """x, for y along the last axis."""
        return y + sum(shear.shift(shear.bend(y)[0]) for shear in self.shears)

    def value(self, y: Array, marginal: Marginal | None = None) -> float:
        x = self.position(y)
        return self.likelihood.value(x, marginal) + self._prior_gain(x, y)

    def misfit(self, y: Array, marginal: Marginal | None = None) -> tuple[float, Array]:
        return self.pulled_back(self.likelihood.misfit, y, marginal)

    def pulled_back(
        self, misfit: Potential, y: Array, marginal: Marginal | None = None
    ) -> tuple[float, Array]:
        """As `misfit`, with any misfit of x in the likelihood's place."""
        bent = [(shear, *shear.bend(y)) for shear in self.shears]
        x = y + sum(shear.shift(curvature) for shear, curvature, _ in bent)
        value, gradient = misfit(x, marginal)
        pull = gradient + (x - self.mean) / self.variance
        gradient = gradient + (x - y) / self.variance
        for shear, _, change in bent:
            gradient[shear.bend.indices] += shear.adjoint(change, pull)
        return value + self._prior_gain(x, y), gradient

    def hessian(self, y: Array) -> Array:
        change = np.eye(len(y))
        for shear in self.shears:
            change[:, shear.bend.indices] += shear.adjoint(shear.bend(y)[1], np.eye(len(y)))
        prior = np.diag(1 / self.variance)
        return change.T @ (self.likelihood.hessian(self.position(y)) + prior) @ change - prior

    def _prior_gain(self, x: Array, y: Array) -> float:
        return float((x - y) @ ((x + y - 2 * self.mean) / self.variance)) / 2
