"""A change of variables that takes the link's curvature out of a posterior.

Readings are nearly linear in f, but f = link(F) is not linear in F. Where other unknowns must
follow f closely, the posterior is a thin, bent sheet. So let them follow by construction:
x = y - response @ bend(F), where bend is what the link adds to its tangent. F itself is left
alone, so the Jacobian's determinant is one and the posterior of x is unchanged.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array
from fempde.bayes.gaussian import Likelihood
from fempde.bayes.links import Link


@dataclass(frozen=True, eq=False)
class Sheared:
    """The likelihood of y under the prior of x. The coefficients of F come last."""

    likelihood: Likelihood
    link: Link
    table: Array  # the modes of F at some points
    centre: Array  # the coefficients of F at which the link's tangent is taken
    response: Array  # (other coordinate, mode): how a mode of f moves the others' best fit
    mean: Array  # of the others' prior
    variance: Array

    def position(self, y: Array) -> Array:
        """x, for y along the last axis."""
        count = len(self.response)
        F = y[..., count:] @ self.table
        at_centre, value, slope = self._tangent
        bend = self.link(F) - value - slope * (F - at_centre)
        moved = y[..., :count] - bend @ self._projection @ self.response.T
        return np.concatenate([moved, y[..., count:]], axis=-1)

    def misfit(self, y: Array) -> tuple[float, Array]:
        x, count = self.position(y), len(self.response)
        value, slope = self.likelihood.misfit(x)
        now, before = x[:count] - self.mean, y[:count] - self.mean
        pull = slope[:count] + now / self.variance
        through_bend = self._bend_slope(y) * (self._projection @ (pull @ self.response))
        gradient = np.r_[pull - before / self.variance, slope[count:] - self.table @ through_bend]
        return value + float((now - before) @ ((now + before) / self.variance)) / 2, gradient

    def gram(self, y: Array) -> Array:
        count, change = len(self.response), np.eye(len(y))
        change[:count, count:] = (
            -self.response @ (self.table * self._bend_slope(y) @ self._projection).T
        )
        prior = np.diag(np.r_[1 / self.variance, np.zeros(len(self.table))])
        return change.T @ (self.likelihood.gram(self.position(y)) + prior) @ change - prior

    def _bend_slope(self, y: Array) -> Array:
        return self.link.slope(y[len(self.response) :] @ self.table) - self._tangent[2]

    @cached_property
    def _tangent(self) -> tuple[Array, Array, Array]:
        F = self.centre @ self.table
        return F, self.link(F), self.link.slope(F)

    @cached_property
    def _projection(self) -> Array:
        """From values at the points to coefficients of the modes."""
        return np.linalg.pinv(self.table, rcond=1e-3)
