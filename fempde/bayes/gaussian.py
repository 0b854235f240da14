"""A likelihood, its quadratic model, and the Gaussian posterior that the model gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from fempde.arrays import Array, Indices, Mask

JITTER = 1e-13  # of the diagonal, to outweigh rounding in J^T J


@dataclass(frozen=True, eq=False)
class Marginal:
    """Centred coordinates c to integrate out, because the residual is exactly linear in them.

    Their Hessian is constant, so up to a constant that is the minimum over c of the misfit plus
    their prior.
    """

    indices: Indices
    variance: Array  # of their prior
    _factors: dict[object, Array] = field(default_factory=dict)

    @staticmethod
    def of(indices: Indices, variance: Array) -> Marginal | None:
        return Marginal(indices, variance[indices]) if len(indices) else None

    @cached_property
    def rows(self) -> Indices | slice:
        """The indices, as a slice if they are one, which spares copying those rows of a matrix."""
        first, last = self.indices[[0, -1]]
        return slice(first, last + 1) if (np.diff(self.indices) == 1).all() else self.indices

    def step(self, model: Curved, x: Array, gradient: Array) -> tuple[Array, float]:
        """From the misfit's gradient in c: the step to the best c, and the prior's cost there."""
        if model not in self._factors:
            block = model.block(self.indices)  # a guide and its reference have the same one
            if (key := hash(block.tobytes())) not in self._factors:
                self._factors[key] = _cholesky(block, self.variance)
            self._factors[model] = self._factors[key]
        c = x[self.indices]
        step = -lapack.dpotrs(self._factors[model], gradient + c / self.variance)[0]
        return step, float((c + step) @ ((c + step) / self.variance)) / 2


class Curved(Protocol):
    def block(self, indices: Indices) -> Array:
        """Of the Hessian, for coordinates in which the residual is linear."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """value + gradient . d + d . hessian d / 2, with d = x - point."""

    point: Array
    value: float
    gradient: Array
    hessian: Array

    def __call__(self, x: Array, marginal: Marginal | None = None) -> tuple[float, Array]:
        step = x - self.point
        change = self.hessian @ step
        value, gradient = self.value + (self.gradient + change / 2) @ step, self.gradient + change
        if marginal is not None:
            own = marginal.indices
            step, cost = marginal.step(self, x, gradient[own])
            change = step @ self.hessian[marginal.rows]
            value += cost + (gradient[own] + change[own] / 2) @ step
            gradient += change
            gradient[own] = 0
        return float(value), gradient

    def block(self, indices: Indices) -> Array:
        return self.hessian[np.ix_(indices, indices)]

    def holding(self, held: Mask, values: Array) -> Quadratic:
        """The quadratic in the other coordinates, with those marked in `held` set to `values`."""
        point, free = np.where(held, values, self.point), ~held
        value, gradient = self(point)
        return Quadratic(point[free], value, gradient[free], self.hessian[np.ix_(free, free)])

    def plus(self, gradient: Array | float, diagonal: Array) -> Quadratic:
        """With these added to the gradient and to the Hessian's diagonal."""
        hessian = self.hessian + np.diag(diagonal) if diagonal.any() else self.hessian
        return Quadratic(self.point, self.value, self.gradient + gradient, hessian)

    def reordered(self, order: Indices) -> Quadratic:
        hessian = self.hessian[np.ix_(order, order)]
        return Quadratic(self.point[order], self.value, self.gradient[order], hessian)


# A misfit and its gradient, as `Likelihood.misfit` gives them.
type Potential = Callable[[Array, Marginal | None], tuple[float, Array]]


class Likelihood(Protocol):
    """All that this package knows of a forward model and its data."""

    @property
    def linear(self) -> Indices:
        """The coordinates that a `Marginal` may integrate out."""

    def misfit(self, x: Array, marginal: Marginal | None = None) -> tuple[float, Array]:
        """Minus the log-likelihood, and its gradient. The value is inf where the model fails."""

    def value(self, x: Array, marginal: Marginal | None = None) -> float:
        """The misfit alone, for half the work."""

    def hessian(self, x: Array) -> Array:
        """The Gauss-Newton Hessian J^T J, for the Jacobian J of the whitened predictions."""


def remainder(
    misfit: Potential, model: Potential, x: Array, marginal: Marginal | None
) -> tuple[float, Array]:
    """The misfit less a model of it, such as a `Quadratic`, and the gradient of that."""
    (value, gradient), own = misfit(x, marginal), model(x, marginal)
    return value - own[0], gradient - own[1]


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The law N(mean, (U^T U)^-1) for the upper triangle U, and its log marginal likelihood."""

    mean: Array
    cholesky: Array
    log_evidence: float

    @staticmethod
    def posterior(quadratic: Quadratic, mean: Array, variance: Array) -> Gaussian:
        """Under independent normal priors with these means and variances."""
        blank = Gaussian(mean, _cholesky(quadratic.hessian, variance), 0.0)
        return blank.about(quadratic, mean, variance)

    def about(self, quadratic: Quadratic, mean: Array, variance: Array) -> Gaussian:
        """`posterior`, for the Hessian and the variances that this one was made from."""
        upper = self.cholesky
        pull = (quadratic.point - mean) / variance
        gradient = quadratic.gradient + pull
        step = -self.solve(gradient)
        least = quadratic.value + (pull @ (quadratic.point - mean) + gradient @ step) / 2
        occam = np.log(np.diagonal(upper) * np.sqrt(variance)).sum()
        return Gaussian(quadratic.point + step, upper, float(-least - occam))

    def solve(self, vectors: Array) -> Array:
        """The covariance times `vectors`."""
        return lapack.dpotrs(self.cholesky, vectors)[0] if vectors.size else vectors

    def distance(self, step: Array) -> float:
        """The squared length of a step, in posterior standard deviations."""
        return float(np.square(self.cholesky @ step).sum())

    @cached_property
    def root(self) -> Array:
        """U^-1, which takes white noise to deviations from the mean."""
        return lapack.dtrtri(self.cholesky)[0] if len(self.mean) else self.cholesky

    @cached_property
    def variance(self) -> Array:
        return np.einsum("ij,ij->i", self.root, self.root)

    def columns(self, indices: Indices) -> Array:
        """The covariance of every coordinate with these, by (coordinate, index)."""
        return self.solve(1.0 * (np.arange(len(self.mean))[:, None] == indices))

    def sd(self, indices: Indices) -> Array:
        return np.sqrt(np.diagonal(self.columns(indices)[indices]))


def _cholesky(hessian: Array, variance: Array) -> Array:
    precision = np.array(hessian.T, order="F")
    diagonal = np.einsum("ii->i", precision)
    diagonal += JITTER * diagonal + 1 / variance
    upper, failed = lapack.dpotrf(precision, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the posterior's precision is not positive definite")
    return upper
