"""A likelihood, its quadratic model, and the Gaussian posterior that the model gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from fempde.arrays import Array, Mask


@dataclass(frozen=True, eq=False)
class Quadratic:
    """value + slope . d + d . gram d / 2, with d = x - point."""

    point: Array
    value: float
    slope: Array
    gram: Array

    def __call__(self, x: Array) -> tuple[float, Array]:
        step = x - self.point
        bend = self.gram @ step
        return self.value + float((self.slope + bend / 2) @ step), self.slope + bend

    def holding(self, held: Mask, values: Array) -> "Quadratic":
        """The quadratic in the other coordinates, with those marked in `held` set to `values`."""
        point, free = np.where(held, values, self.point), ~held
        value, slope = self(point)
        return Quadratic(point[free], value, slope[free], self.gram[np.ix_(free, free)])


class Likelihood(Protocol):
    """All that this package knows of a forward model and its data."""

    def misfit(self, x: Array) -> tuple[float, Array]:
        """Minus the log-likelihood, and its gradient. The value is inf where the model fails."""

    def gram(self, x: Array) -> Array:
        """J^T J, for the Jacobian J of the whitened predictions."""


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The law N(mean, (U^T U)^-1), and the log marginal likelihood that came with it."""

    mean: Array
    upper: Array
    log_evidence: float

    @staticmethod
    def posterior(quadratic: Quadratic, mean: Array, variance: Array) -> "Gaussian":
        """Under independent normal priors with these means and variances."""
        precision = np.array(quadratic.gram, order="F")
        diagonal = np.einsum("ii->i", precision)
        diagonal += 1e-13 * diagonal + 1 / variance  # the first term outweighs rounding in J^T J
        upper, failed = lapack.dpotrf(precision, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the posterior's precision is not positive definite")
        offset = (quadratic.point - mean) / variance
        slope = quadratic.slope + offset
        step = -lapack.dpotrs(upper, slope)[0]
        least = quadratic.value + (offset @ (quadratic.point - mean) + slope @ step) / 2
        spread = np.log(np.diagonal(upper) * np.sqrt(variance)).sum()
        return Gaussian(quadratic.point + step, upper, float(-least - spread))

    def solve(self, vectors: Array) -> Array:
        """The covariance times `vectors`."""
        return lapack.dpotrs(self.upper, vectors)[0]

    def distance(self, step: Array) -> float:
        """The squared length of a step, in posterior standard deviations."""
        return float(np.square(self.upper @ step).sum())

    @cached_property
    def root(self) -> Array:
        """U^-1, which takes white noise to deviations from the mean."""
        return lapack.dtrtri(self.upper)[0]

    @cached_property
    def variance(self) -> Array:
        return np.einsum("ij,ij->i", self.root, self.root)

    @property
    def first_column(self) -> Array:
        """The covariance of every coordinate with the first."""
        return self.solve(np.eye(len(self.mean), 1))[:, 0]
