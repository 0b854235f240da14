"""Changes of variables that take known curvature out of a posterior.

Readings are nearly linear in f and in the numbers, but those are not linear in their coordinates.
Where other unknowns must follow them closely, the posterior is a thin, bent sheet. So let them
follow by construction, and sample the y that these maps take to x. The posterior of x is unchanged.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from fempde.arrays import Array, Indices
from fempde.bayes.gaussian import Likelihood, Marginal, Potential
from fempde.bayes.guide import Bend


@dataclass(frozen=True, eq=False)
class Mapped:
    """A map's value at y, with what the chain rule and the density need of it."""

    x: Array
    pull: Callable[[Array], Array]  # gradients in x to gradients in y, along the last axis
    log_volume: float = 0.0  # of the Jacobian's determinant
    by_volume: Array | float = 0.0  # its gradient


class Map(Protocol):
    def __call__(self, y: Array) -> Array:
        """x, for y along the last axis."""

    def at(self, y: Array) -> Mapped: ...


@dataclass(frozen=True, eq=False)
class Slide:
    """One coordinate gains a function of itself, and others gain more such functions of it.

    These are linear between the knots and level beyond them. The coordinate must keep its order.
    """

    index: int
    knots: Array
    amounts: Array  # (function, knot): its own gain, and then how far to go in each direction
    directions: Array  # (direction, coordinate), with zero at `index`

    def __call__(self, y: Array) -> Array:
        own, *others = (np.interp(y[..., self.index], self.knots, each) for each in self.amounts)
        x = y + np.stack(others, axis=-1) @ self.directions
        x[..., self.index] += own
        return x

    def at(self, y: Array) -> Mapped:
        k, (slopes, bends) = self.index, self._derivatives
        piece, by_volume = np.searchsorted(self.knots, y[k]), np.zeros(len(y))
        follow = slopes[1:, piece] @ self.directions
        follow[k], by_volume[k] = 1 + slopes[0, piece], bends[piece]

        def pull(weights: Array) -> Array:
            pulled = weights.copy()
            pulled[..., k] = weights @ follow
            return pulled

        return Mapped(self(y), pull, float(np.log(follow[k])), by_volume)

    @cached_property
    def _derivatives(self) -> tuple[Array, Array]:
        """By piece: the slopes, and the derivative of the log volume with its steps smoothed."""
        slopes = np.diff(self.amounts) / np.diff(self.knots)
        bends = np.gradient(np.log1p(slopes[0]), (self.knots[1:] + self.knots[:-1]) / 2)
        return np.pad(slopes, ((0, 0), (1, 1))), np.pad(bends, 1)


@dataclass(frozen=True, eq=False)
class Shear:
    """x = y - response @ curvature(F), where that is what the link adds to its tangent.

    F itself is left alone, so volumes are kept.
    """

    bend: Bend
    response: Array  # (coordinate, mode): how a mode of f moves the best fit of those that follow

    def __call__(self, y: Array) -> Array:
        return y - (self.bend(y)[0] @ self.bend.in_f) @ self.response.T

    def at(self, y: Array) -> Mapped:
        bend, (curvature, change) = self.bend, self.bend(y)

        def pull(weights: Array) -> Array:
            pulled, by_point = weights.copy(), weights @ self.response @ bend.in_f.T
            pulled[..., bend.indices] -= (by_point * change) @ bend.table.T
            return pulled

        return Mapped(y - (curvature @ bend.in_f) @ self.response.T, pull)


@dataclass(frozen=True, eq=False)
class Transported:
    """The likelihood of y under the prior of x. The maps act in turn, and may move only
    coordinates whose prior is fixed.
    """

    likelihood: Likelihood
    maps: list[Map]
    mean: Array
    variance: Array

    @property
    def linear(self) -> Indices:
        return self.likelihood.linear

    def position(self, y: Array) -> Array:
        """x, for y along the last axis."""
        for each in self.maps:
            y = each(y)
        return y

    def value(self, y: Array, marginal: Marginal | None = None) -> float:
        steps = self._steps(y)
        return self.likelihood.value(steps[-1].x, marginal) + self._gain(steps, y)

    def misfit(self, y: Array, marginal: Marginal | None = None) -> tuple[float, Array]:
        return self.pulled_back(self.likelihood.misfit, y, marginal)

    def pulled_back(
        self, misfit: Potential, y: Array, marginal: Marginal | None = None
    ) -> tuple[float, Array]:
        """As `misfit`, with any misfit of x in the likelihood's place."""
        steps = self._steps(y)
        value, gradient = misfit(steps[-1].x, marginal)
        gradient = gradient + (steps[-1].x - self.mean) / self.variance
        for step in reversed(steps):
            gradient = step.pull(gradient) - step.by_volume
        return value + self._gain(steps, y), gradient - (y - self.mean) / self.variance

    def hessian(self, y: Array) -> Array:
        steps, change, prior = self._steps(y), np.eye(len(y)), np.diag(1 / self.variance)
        for step in reversed(steps):
            change = step.pull(change)
        return change.T @ (self.likelihood.hessian(steps[-1].x) + prior) @ change - prior

    def _steps(self, y: Array) -> list[Mapped]:
        steps = list[Mapped]()
        for each in self.maps:
            steps.append(each.at(steps[-1].x if steps else y))
        return steps

    def _gain(self, steps: list[Mapped], y: Array) -> float:
        x, volume = steps[-1].x, sum(step.log_volume for step in steps)
        return float((x - y) @ ((x + y - 2 * self.mean) / self.variance)) / 2 - volume
