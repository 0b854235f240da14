"""A diffusivity that varies in space: an estimate at each location, and a posterior between."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special, stats
from scipy.spatial.distance import cdist

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.spde.checks import require_positive
from fempde.spde.estimators import (
    augmented_root,
    augmented_sums,
    grid_bias,
    require_resolved,
    standard_error,
)
from fempde.spde.gaussian import Normal, simultaneous_quantile
from fempde.spde.joint import JointFit, joint_fit
from fempde.spde.joint_likelihood import STEP
from fempde.spde.measurements import Measurements
from fempde.spde.probes import Probes, as_points

AMPLITUDES = np.geomspace(0.005, 4, 20)  # the grid for the prior sd of log theta
TYPICAL_AMPLITUDE = 0.7  # the mean of its exponential prior: theta varies by a factor of 2
LENGTHS = 8  # correlation lengths tried, from the locations' spacing to twice their extent
LEVEL_VARIANCE = 4.0  # of log theta's overall level about the estimates' mean: as good as flat
NEGLIGIBLE_WEIGHT = 1e-3  # of a prior in the mixture, relative to the likeliest


@dataclass(frozen=True, eq=False)
class Profile:
    """Estimates of theta at `points`, and the covariance of their logarithms."""

    points: Array
    values: Array
    log_covariance: Array

    @property
    def sd(self) -> Array:
        return self.values * np.sqrt(self.log_covariance.diagonal())

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The ends of an interval that holds theta with the probability `level`, at each point."""
        return self._reaching(float(special.ndtri((1 + level) / 2)))

    def band(self, generator: np.random.Generator, level: float = 0.95) -> tuple[Array, Array]:
        """The ends of a band that holds theta at all points at once, by draws from `generator`."""
        return self._reaching(simultaneous_quantile(self.log_covariance, level, generator))

    def average(self) -> Normal:
        """The mean of theta over the points."""
        weights = self.values / len(self.values)
        return Normal(float(weights.sum()), float(np.sqrt(weights @ self.log_covariance @ weights)))

    def uniformity(self) -> float:
        """The p-value of one diffusivity at all locations, for estimates by location."""
        logs = np.log(self.values)
        precise, total = np.linalg.solve(self.log_covariance, np.c_[logs, np.ones(len(logs))]).T
        spread = logs @ precise - precise.sum() ** 2 / total.sum()
        return float(stats.chi2.sf(spread, max(len(logs) - 1, 1)))

    def _reaching(self, deviations: float) -> tuple[Array, Array]:
        factor = np.exp(deviations * self.sd / self.values)
        return self.values / factor, self.values * factor


@dataclass(frozen=True, eq=False)
class ProfilePosterior(Profile):
    """`values` are posterior medians. `bandwidth` is the prior's typical correlation length."""

    bandwidth: float


class _Estimates(NamedTuple):
    """Log theta at each location, with errors of its `own` variances and `common` ones."""

    logs: Array
    own: Array
    common: Array


def diffusivity_by_location(measurements: Measurements, *, fit: JointFit | None = None) -> Profile:
    """theta(x_k), from location k and the reaction and instrument that all locations share.

    Args:
        measurements: the series, with those of Lap K.
        fit: their `joint_fit` with `varying=True`, if it is at hand.
    """
    logs, own, common = _by_location(measurements, fit)
    return Profile(measurements.probes.centres, np.exp(logs), np.diag(own) + common)


def diffusivity_profile(
    measurements: Measurements,
    points: ArrayLike | None = None,
    bandwidth: float | None = None,
    *,
    fit: JointFit | None = None,
) -> ProfilePosterior:
    """The posterior of theta(x), under a Matern 3/2 prior on log theta.

    The prior's amplitude and correlation length are integrated out.

    Args:
        measurements: the series, with those of Lap K.
        points: where theta is wanted. The default is the locations.
        bandwidth: fixes the prior's correlation length.
        fit: the measurements' `joint_fit` with `varying=True`, if it is at hand.
    """
    require_positive(bandwidth=bandwidth)
    probes = measurements.probes
    if len(probes) < (fewest := fewest_for_profile(probes)):
        raise InputError(f"a smooth profile needs {fewest} locations, not {len(probes)}.")
    at = probes.centres if points is None else as_points(points, probes.kernel.dimension, "points")
    distances = probes.distances()
    lengths = (
        [bandwidth] if bandwidth else np.geomspace(distances.min(), 2 * distances.max(), LENGTHS)
    )
    logs, own, common = _by_location(measurements, fit)
    # The variances go as 1 / theta. Taken at the estimates, they would favour those that are high.
    rough = _regress(probes, _Estimates(logs, own, common), probes.centres, np.asarray(lengths))
    own = own * np.exp(logs) / rough.values
    # An estimate is the reciprocal of a mean square, so its logarithm is high by half its variance.
    return _regress(probes, _Estimates(logs - own / 2, own, common), at, np.asarray(lengths))


def fewest_for_profile(probes: Probes) -> int:
    return probes.kernel.dimension + 3


def _by_location(measurements: Measurements, fit: JointFit | None) -> _Estimates:
    if measurements.has_nuisance:
        fit = fit or joint_fit(measurements, varying=True)
        require_resolved(fit, "pointwise")
        moved, own = fit.coupling[:, STEP], fit.local_covariance[:, STEP, STEP]
        found = _Estimates(np.log(fit.thetas), own, moved @ fit.shared_covariance @ moved.T)
    else:
        found = _augmented(measurements)
    return found._replace(common=found.common + measurements.reaction_bias**2)


def _augmented(measurements: Measurements) -> _Estimates:
    ratios = np.divide(*augmented_sums(measurements))
    thetas = np.array([augmented_root(measurements, ratio) for ratio in ratios])
    constants = [len(thetas) * measurements.sampled(each).augmented_variance() for each in thetas]
    errors = np.array([standard_error(measurements, *pair) for pair in zip(thetas, constants)])
    rate = 0 if measurements.discrete_laplacian else measurements.probes.kernel.law.kappa
    bias = grid_bias(measurements, "pointwise", rate, (errors / thetas).min())
    return _Estimates(np.log(thetas), (errors / thetas) ** 2, np.full((len(thetas),) * 2, bias**2))


def _regress(probes: Probes, data: _Estimates, points: Array, lengths: Array) -> ProfilePosterior:
    """The mean and covariance of a mixture of Gaussian process regressions."""
    level = np.average(data.logs, weights=1 / data.own)
    errors = np.diag(data.own) + data.common + LEVEL_VARIANCE
    centres, targets = _embedded(probes, probes.centres), _embedded(probes, points)
    parts, log_weights = [], []
    for length in lengths:
        # One decomposition serves every amplitude a: (a^2 K + N)^-1 = V (a^2 s + 1)^-1 V^T.
        levels, vectors = linalg.eigh(_matern(centres, centres, length), errors)
        inverses = 1 / (1 + np.outer(AMPLITUDES**2, np.maximum(levels, 0)))
        projected = (data.logs - level) @ vectors
        evidence = (np.log(inverses).sum(axis=1) - inverses @ projected**2) / 2
        log_weights.append(evidence + np.log(AMPLITUDES) - AMPLITUDES / TYPICAL_AMPLITUDE)
        parts.append((vectors, inverses, projected))
    weights = np.exp(np.array(log_weights) - np.max(log_weights))
    weights[weights < NEGLIGIBLE_WEIGHT] = 0
    weights /= weights.sum()
    mean, second = np.zeros(len(points)), np.full((len(points),) * 2, LEVEL_VARIANCE)
    for length, shares, (vectors, inverses, projected) in zip(lengths, weights, parts):
        if not shares.any():
            continue
        # The covariance of the points with the data, times V, is a^2 `varied` + `constant`.
        varied = _matern(targets, centres, length) @ vectors
        constant, squares = LEVEL_VARIANCE * vectors.sum(axis=0), AMPLITUDES**2
        solved = inverses * projected
        means = squares[:, None] * (solved @ varied.T) + (solved @ constant)[:, None]
        crossed = varied @ (constant * ((shares * squares) @ inverses))
        mean += shares @ means
        second += (means.T * shares) @ means + shares @ squares * _matern(targets, targets, length)
        second -= (varied * ((shares * squares**2) @ inverses)) @ varied.T
        second -= crossed + crossed[:, None] + shares @ inverses @ constant**2
    typical = float(np.exp(weights.sum(axis=1) @ np.log(lengths)))
    return ProfilePosterior(points, np.exp(level + mean), second - np.outer(mean, mean), typical)


def _matern(first: Array, second: Array, length: float) -> Array:
    scaled = np.sqrt(3) * cdist(first, second) / length
    return (1 + scaled) * np.exp(-scaled)


def _embedded(probes: Probes, points: Array) -> Array:
    """Each axis that wraps becomes a circle, on whose chords a covariance stays positive."""
    wraps = probes.periods > 0
    radii = probes.periods[wraps] / (2 * np.pi)
    angles = points[:, wraps] / radii
    return np.hstack([points[:, ~wraps], radii * np.cos(angles), radii * np.sin(angles)])
