"""The Gaussian posterior of the reaction function, given a whole path in 1D, theta and sigma."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy import linalg, special

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.spde.discretisation import Discretisation
from fempde.spde.equation import ReactionLike, as_reaction
from fempde.spde.gaussian import Normal, simultaneous_quantile
from fempde.spde.loops import accumulate_hats, rows_of
from fempde.spde.simulation import Simulator
from fempde.spde.wavelets import KNOTS, Tabulated, WaveletPrior


@dataclass(frozen=True, eq=False)
class ReactionPosterior:
    """The coefficients are N(`coefficients`, `covariance`).

    `occupation` is the matrix of h_sigma^2 between functions given at the prior's knots, and
    `outside` the share of space and time in which X was beyond them. From a record, `diffusivity`
    is D if it was fitted, and `doubts` say where the readings contradict the model.
    """

    prior: WaveletPrior
    coefficients: Array
    covariance: Array
    occupation: sp.csr_array
    outside: float
    diffusivity: Normal | None = None
    doubts: tuple[str, ...] = ()

    @property
    def mean(self) -> Tabulated:
        return self.prior.function(self.coefficients)

    def sd(self, u: Array) -> Array:
        """The posterior sd of f at the values `u`."""
        basis = self.prior.basis(u)
        return np.sqrt(((basis @ self.covariance) * basis).sum(axis=-1))

    def draws(self, generator: np.random.Generator, count: int) -> Array:
        """`count` rows of coefficients from the posterior, drawn by `generator`."""
        normals = generator.standard_normal((count, len(self.coefficients)))
        return self.coefficients + normals @ np.linalg.cholesky(self.covariance).T

    def band(
        self, u: Array, level: float = 0.95, simultaneous: np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """The ends of a credible band.

        Args:
            u: the values at which f is wanted.
            level: the band's probability.
            simultaneous: a generator, for a band that holds at all of `u` at once and not at each.
        """
        sd, reach = self.sd(u), special.ndtri((1 + level) / 2)
        if simultaneous is not None:
            basis = self.prior.basis(u)
            reach = simultaneous_quantile(basis @ self.covariance @ basis.T, level, simultaneous)
        return self.mean(u) - reach * sd, self.mean(u) + reach * sd

    def functional(self, u: ArrayLike, weights: ArrayLike) -> Normal:
        """The posterior of Sum `weights` f(`u`), for values `u` within the prior's range."""
        u, (low, high) = np.array(u, dtype=float, ndmin=1), self.prior.bounds
        if not low <= u.min() <= u.max() <= high:
            raise InputError(
                f"u from {u.min():g} to {u.max():g} leaves the prior's range, {low:g} to {high:g}."
            )
        row = np.broadcast_to(weights, u.shape) @ self.prior.basis(u)
        return Normal(float(row @ self.coefficients), float(np.sqrt(row @ self.covariance @ row)))

    def mean_over(self, low: float, high: float) -> Normal:
        """The posterior of the mean of f over u from `low` to `high`."""
        return self.functional(_midpoints(low, high), 1 / KNOTS)

    def slope_over(self, low: float, high: float) -> Normal:
        """The posterior of the slope of the line that fits f best from `low` to `high`."""
        u = _midpoints(low, high)
        return self.functional(u, (u - u.mean()) / (KNOTS * u.var()))

    def distance(self, f: ReactionLike, g: ReactionLike = 0.0) -> float:
        """h_sigma(f, g) = sqrt(Int ||f(X) - g(X)||^2 dt), over the time within the bounds."""
        difference = as_reaction(f)(self.prior.knots) - as_reaction(g)(self.prior.knots)
        return float(np.sqrt(difference @ self.occupation @ difference))

    def visited(self, share: float = 0.95) -> tuple[float, float]:
        """The central range of values that holds this share of the path's time within bounds."""
        time = np.cumsum(self.occupation.sum(axis=1))
        ends = np.interp([(1 - share) / 2, (1 + share) / 2], time / time[-1], self.prior.knots)
        return float(ends[0]), float(ends[1])


def _midpoints(low: float, high: float) -> Array:
    if not low < high:
        raise InputError(f"a range of u must go from low to high, not from {low:g} to {high:g}.")
    return low + (high - low) * (np.arange(KNOTS) + 0.5) / KNOTS


def reaction_posterior(
    simulator: Simulator, generator: np.random.Generator, prior: WaveletPrior
) -> ReactionPosterior:
    """The posterior under `prior`, from a path that `simulator` draws now with `generator`."""
    if simulator.implicitness is None:
        raise InputError("the reaction's likelihood needs a path made by steps: give exact=False.")
    blocks = simulator.blocks(generator)
    return posterior_from(simulator.system, simulator.dt, simulator.implicitness, blocks, prior)


def posterior_from(
    system: Discretisation,
    dt: float,
    implicitness: float,
    blocks: Iterable[Array],
    prior: WaveletPrior,
) -> ReactionPosterior:
    """Q = (G / sigma^2 + C^-1)^-1 and mean = Q b / sigma^2.

    G = dt Sum e(U)^T M e(U) and b = Sum e(U)^T R. Both are gathered for the hat functions at the
    prior's knots, so that a step costs the same however many wavelets there are.
    """
    sigma, knots, mass = system.equation.sigma, prior.knots, rows_of(system.mass)
    if system.space.mesh.dimension != 1:
        raise InputError("the reaction can be inferred in 1D only: beyond it X is no function.")
    if sigma == 0:
        raise InputError("sigma must be positive: without noise there is no likelihood.")
    gram, score = np.zeros((len(knots), len(knots))), np.zeros(len(knots))
    steps = 0
    for block in blocks:
        positions = np.where(system.fixed, -1, (block[:-1] - knots[0]) / (knots[1] - knots[0]))
        accumulate_hats(mass, positions, residuals(system, dt, implicitness, block), gram, score)
        steps += len(positions)
    lengths = system.mass.sum(axis=1)[system.free]
    inside = gram.sum() / (steps * lengths.sum())
    if inside == 0:
        raise InputError(f"the path never enters the prior's range, {list(prior.bounds)}.")
    # In the prior's own units the precision is the identity plus what the data add.
    scaled = prior.table * prior.sd / sigma
    factor = linalg.cho_factor(np.eye(len(prior.sd)) + dt * scaled.T @ gram @ scaled)
    mean = prior.sd * linalg.cho_solve(factor, scaled.T @ score / sigma)
    covariance = prior.sd[:, None] * linalg.cho_solve(factor, np.diag(prior.sd))
    outside = float(np.clip(1 - inside, 0, 1))
    return ReactionPosterior(prior, mean, covariance, sp.csr_array(dt * gram), outside)


def residuals(system: Discretisation, dt: float, implicitness: float, block: Array) -> Array:
    """R = M (U' - U) + dt A (s U' + (1 - s) U), for each step of a block."""
    change, multiply = np.diff(block, axis=0), system.space.pattern.multiply
    between = block[:-1] + implicitness * change
    return multiply(system.mass.data, change) + multiply(dt * system.stiffness.data, between)


def path_distance(
    simulator: Simulator, generator: np.random.Generator, f: ReactionLike, g: ReactionLike = 0.0
) -> float:
    """h_sigma(`f`, `g`) along a path that `simulator` draws now with `generator`."""
    first, second, total = as_reaction(f), as_reaction(g), 0.0
    for block in simulator.blocks(generator):
        difference = first(block[:-1]) - second(block[:-1])
        total += np.vdot(difference @ simulator.system.mass, difference)
    return float(np.sqrt(simulator.dt * total))
