"""A diffusivity that varies in space, from the augmented estimator's sums at each location."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.spde.checks import require_positive
from fempde.spde.estimators import augmented_root, augmented_sums, grid_bias, standard_error
from fempde.spde.measurements import Measurements
from fempde.spde.probes import Probes, as_points

UNDERSMOOTHING = 0.6  # of the best bandwidth for prediction: it cuts the bias to about 0.15 sd


@dataclass(frozen=True, eq=False)
class Profile:
    """Estimates of theta at `points`. `bandwidth` is None where each location stands alone."""

    points: Array
    values: Array
    sd: Array
    bandwidth: float | None

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        reach = special.ndtri((1 + level) / 2) * self.sd
        return self.values - reach, self.values + reach

    def uniformity(self) -> float:
        """The p-value of one diffusivity at all locations, if each stands alone."""
        precisions, logs = (self.values / self.sd) ** 2, np.log(self.values)
        spread = precisions @ (logs - np.average(logs, weights=precisions)) ** 2
        return float(stats.chi2.sf(spread, max(len(logs) - 1, 1)))


def diffusivity_by_location(measurements: Measurements) -> Profile:
    """theta(x_k), from location k alone."""
    probes = measurements.probes
    return _pooled(measurements, probes.centres, np.eye(len(probes)), None)


def diffusivity_profile(
    measurements: Measurements, points: ArrayLike | None = None, bandwidth: float | None = None
) -> Profile:
    """theta at `points` (the locations by default), pooled by a local-linear smoother.

    `bandwidth` is the sd of its Gaussian window. By default it is chosen by cross-validation,
    and then narrowed so that the intervals need not allow for the bias of smoothing.
    """
    require_positive(bandwidth=bandwidth)
    probes = measurements.probes
    dimension = probes.kernel.dimension
    if len(probes) < dimension + 3:
        raise InputError(f"a smooth profile needs {dimension + 3} locations, not {len(probes)}.")
    at = probes.centres if points is None else as_points(points, dimension, "points")
    bandwidth = bandwidth or UNDERSMOOTHING * _cross_validated(measurements)
    return _pooled(measurements, at, _smoother(probes, at, bandwidth), bandwidth)


def _pooled(
    measurements: Measurements, points: Array, weights: Array, bandwidth: float | None
) -> Profile:
    numerators, denominators = augmented_sums(measurements)
    values = [
        augmented_root(measurements, row @ numerators / (row @ denominators)) for row in weights
    ]
    rate = 0 if measurements.discrete_laplacian else measurements.probes.kernel.law.kappa
    sd = []
    for theta, row in zip(values, weights):
        constant = measurements.sampled(theta).augmented_variance() * len(row) * (row @ row)
        error = standard_error(measurements, theta, constant)
        sd.append(
            np.hypot(error, theta * grid_bias(measurements, "pointwise", rate, error / theta))
        )
    return Profile(points, np.array(values), np.array(sd), bandwidth)


def _smoother(probes: Probes, points: Array, bandwidth: float) -> Array:
    """Rows of weights that sum to one and reproduce linear functions."""
    rows = []
    for point in points:
        offsets = probes.offsets(probes.centres, point) / bandwidth
        squares = (offsets**2).sum(axis=1)
        root = np.exp(-(squares - squares.min()) / 4)
        # Slopes are fitted about the window's centre of mass, so that a lone point fixes none.
        mean = root**2 / (root @ root)
        centre = mean @ offsets
        slopes = np.linalg.lstsq(root[:, None] * (offsets - centre), np.diag(root), rcond=1e-6)[0]
        rows.append(mean - centre @ slopes)
    return np.array(rows)


def _cross_validated(measurements: Measurements) -> float:
    probes = measurements.probes
    numerators, denominators = augmented_sums(measurements)
    distances = probes.distances()
    candidates = np.geomspace(0.6 * distances.min(), distances.max(), 12)

    def loss(bandwidth: float) -> float:
        weights = _smoother(probes, probes.centres, bandwidth)
        np.fill_diagonal(weights, 0)
        predicted = weights @ numerators / (weights @ denominators)
        return float(np.mean((predicted * denominators / numerators - 1) ** 2))

    return float(min(candidates, key=loss))
