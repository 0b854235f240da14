"""Small likelihoods whose posteriors are known in closed form or by quadrature."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from mpi4py import MPI
from scipy.optimize import least_squares
from scipy.stats import multivariate_normal

from fempde.bayes.gaussian import Quadratic
from fempde.bayes.priors import Block, BlockPrior, Scale
from fempde.runtime.ranks import Groups

ALONE = Groups.split(MPI.COMM_SELF)
FIRST, NONE = np.array([0]), np.zeros(0, int)


@dataclass
class Squares:
    """Half the sum of the squares of some residuals, where `fails` is false."""

    residual: Callable
    jacobian: Callable
    fails: Callable = lambda x: False
    failure: float = np.inf

    linear = np.zeros(0, int)

    def misfit(self, x, marginal=None):
        if self.fails(x):
            return self.failure, 0 * x
        residual = self.residual(x)
        return residual @ residual / 2, residual @ self.jacobian(x)

    def value(self, x, marginal=None):
        return self.misfit(x)[0]

    def hessian(self, x):
        return self.jacobian(x).T @ self.jacobian(x)

    def about(self, x):
        return Quadratic(x, *self.misfit(x), self.hessian(x))

    def mode(self, size):
        """Under a standard normal prior."""
        return least_squares(lambda x: np.r_[self.residual(x), x], np.zeros(size), gtol=1e-12).x


def linear(matrix, data):
    return Squares(lambda x: matrix @ x - data, lambda x: matrix)


def banana(bend=1.0, sd=0.4):
    return Squares(
        lambda x: np.array([x[0] - bend * x[1] ** 2 + 0.3, x[1] - 0.2]) / [sd, 0.7],
        lambda x: np.array([[1 / sd, -2 * bend * x[1] / sd], [0, 1 / 0.7]]),
    )


def standard_prior(size):
    sizes = {"first": 1, "rest": size - 1}
    return BlockPrior({name: Block.fixed(np.zeros(count), 1.0) for name, count in sizes.items()})


def quadrature(likelihood):
    """Points of a grid in the plane, and their posterior weights under a standard normal prior."""
    axis = np.linspace(-4, 4, 101)
    points = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    weights = np.exp([-likelihood.misfit(x)[0] - x @ x / 2 for x in points])
    return points, weights / weights.sum()


def hierarchy():
    """A linear model, with a prior whose last block has a learned scale."""
    rng = np.random.default_rng(0)
    matrix, sd = 2 * rng.standard_normal((9, 8)), 1 / np.arange(1, 7)
    data = matrix @ np.r_[1.5, 0, sd * rng.standard_normal(6)] + rng.standard_normal(9)
    blocks = {
        "first": Block.fixed(np.array([1, -0.5]), 0.8),
        "last": replace(Block.scaled(sd, Scale(np.exp(-0.5), 1.0)), integrated=True),
    }
    return matrix, data, BlockPrior(blocks)


def conditioned(matrix, data, mean, variance):
    """The evidence (less a constant), mean and covariance of a linear model, in data space."""
    spread = matrix * variance @ matrix.T + np.eye(len(data))
    gain = np.linalg.solve(spread, matrix * variance).T
    evidence = multivariate_normal(matrix @ mean, spread).logpdf(data)
    covariance = np.diag(variance) - gain @ matrix * variance
    constant = len(data) / 2 * np.log(2 * np.pi)
    return evidence + constant, mean + gain @ (data - matrix @ mean), covariance
