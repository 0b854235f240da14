"""A change of variables that takes the link's curvature out of a posterior.

Readings are nearly linear in f, but f = link(F) is not linear in F. Where other unknowns must
follow f closely, the posterior is a thin, bent sheet. So let them follow by construction:
x = y - response @ curvature(F), where curvature is what the link adds to its tangent. F itself is
left alone, so the Jacobian's determinant is one and the posterior of x is unchanged.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.gaussian import Likelihood, Marginal
from fempde.bayes.links import Link


@dataclass(frozen=True, eq=False)
class Shear:
    """For one field F."""

    link: Link
    indices: Indices  # of its coefficients
    table: Array  # its modes at some points
    centre: Array  # the coefficients at which the link's tangent is taken
    response: Array  # (coordinate, mode): how a mode of f moves the best fit of those that follow

    def shift(self, y: Array) -> Array:
        """x - y, for y along the last axis."""
        F, (at_centre, value, derivative) = y[..., self.indices] @ self.table, self._tangent
        curvature = self.link(F) - value - derivative * (F - at_centre)
        return -curvature @ self._projection @ self.response.T

    def adjoint(self, y: Array, weights: Array) -> Array:
        """The gradient of weights . shift in F's coefficients, for weights along the last axis."""
        change = self._tangent[2] - self.link.derivative(y[self.indices] @ self.table)
        return (weights @ self.response @ self._projection.T * change) @ self.table.T

    @cached_property
    def _projection(self) -> Array:
        """From values at the points to coefficients of the modes."""
        return np.linalg.pinv(self.table[: self.response.shape[1]], rcond=1e-3)

    @cached_property
    def _tangent(self) -> tuple[Array, Array, Array]:
        F = self.centre @ self.table
        return F, self.link(F), self.link.derivative(F)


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
        return y + sum(shear.shift(y) for shear in self.shears)

    def misfit(self, y: Array, marginal: Marginal | None = None) -> tuple[float, Array]:
        x = self.position(y)
        value, gradient = self.likelihood.misfit(x, marginal)
        pull = gradient + (x - self.mean) / self.variance
        gradient = gradient + (x - y) / self.variance
        for shear in self.shears:
            gradient[shear.indices] += shear.adjoint(y, pull)
        return value + float((x - y) @ ((x + y - 2 * self.mean) / self.variance)) / 2, gradient

    def hessian(self, y: Array) -> Array:
        change = np.eye(len(y))
        for shear in self.shears:
            change[:, shear.indices] += shear.adjoint(y, np.eye(len(y)))
        prior = np.diag(1 / self.variance)
        return change.T @ (self.likelihood.hessian(self.position(y)) + prior) @ change - prior
