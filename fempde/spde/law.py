"""The law of lam = |xi|^2 under |K^(xi)|^2, through which alone a kernel enters the theory."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft, special

from fempde.arrays import Array

PANEL_RATIO = 1.15  # of |xi|; the constants are then good to 0.01%


@dataclass(frozen=True, eq=False)
class SpectralLaw:
    """A quadrature of the law, at `rates` with `weights`, and the density of |xi| behind it."""

    rates: Array
    weights: Array
    frequencies: Array
    density: Array

    def moment(self, order: int) -> float:
        """m(order) = E[lam^order]."""
        return float(self.weights @ self.rates**order)

    @property
    def kappa(self) -> float:
        """||Lap K||^2 / ||grad K||^2, the rate that sets the mesh and the step."""
        return self.moment(2) / self.moment(1)


def plane_wave_average(dimension: int, phase: Array) -> Array:
    """The mean of exp(i xi . x) over the directions of xi, where |xi| |x| = phase."""
    if dimension == 1:
        return np.cos(phase)
    return special.j0(phase) if dimension == 2 else np.sinc(phase / np.pi)


def law_of(samples: Array, spacing: float, highest: float) -> SpectralLaw:
    """From a kernel's values on a grid, for |xi| up to `highest`."""
    distances, correlation = _autocorrelation(samples, spacing)
    panels = int(np.log(highest / 0.2) / np.log(PANEL_RATIO)) + 1
    edges = np.r_[
        0, np.geomspace(1e-3, 0.2, 12, endpoint=False), np.geomspace(0.2, highest, panels)
    ]
    noise = 1e-15 * np.abs(correlation).sum()
    rules, frequencies, density = [], [], []
    for low, high in pairwise(edges):
        # A support of diameter 2 makes |K^|^2 oscillate no faster than cos(2 |xi|).
        nodes, weights = special.roots_legendre(4 + int(2 * (high - low)))
        xi = low + (high - low) * (nodes + 1) / 2
        power = plane_wave_average(samples.ndim, np.outer(xi, distances)) @ correlation
        frequencies.append(xi)
        density.append(np.where(power > noise, power, 0) * xi ** (samples.ndim - 1))
        if np.count_nonzero(density[-1]) > 1:
            rules.append(_two_point_rule(xi**2, density[-1] * weights * (high - low) / 2))
    rates, masses = np.hstack(rules)
    total = masses.sum()
    return SpectralLaw(rates, masses / total, np.hstack(frequencies), np.hstack(density) / total)


def _autocorrelation(samples: Array, spacing: float) -> tuple[Array, Array]:
    """Sum K(x) K(x + offset), gathered by the length of the offset."""
    width = len(samples) - 1
    shape, axes = [2 * width] * samples.ndim, range(samples.ndim)
    correlation = fft.irfftn(np.abs(fft.rfftn(samples, shape, axes)) ** 2, shape, axes)
    offsets = np.minimum(np.arange(2 * width), np.arange(2 * width, 0, -1))
    if samples.ndim == 1:
        return spacing * np.arange(width + 1), np.bincount(offsets, correlation)
    squares = np.asarray(sum(np.ix_(*[offsets**2] * samples.ndim))).ravel()
    present = np.flatnonzero(np.bincount(squares)[: width**2])
    return spacing * np.sqrt(present), np.bincount(squares, correlation.ravel())[present]


def _two_point_rule(values: Array, masses: Array) -> Array:
    """Gauss's rule, as (values, masses): it keeps the first four moments of a panel."""
    shares = masses / masses.sum()
    mean = shares @ values
    sd = np.sqrt(shares @ (values - mean) ** 2)
    half_skew = shares @ ((values - mean) / sd) ** 3 / 2
    z = half_skew + np.array([-1, 1]) * np.hypot(1, half_skew)
    return np.array([mean + sd * z, masses.sum() / (1 + z**2)])
