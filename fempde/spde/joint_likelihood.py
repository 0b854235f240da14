"""Whittle's likelihood of the diffusivity, the reaction and what an instrument does to readings.

X_k alone barely tells diffusion from a loss, so it is that of X_k and <X, Lap K_k> together.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fempde.arrays import Array
from fempde.spde.likelihood import Periodogram
from fempde.spde.measurements import Measurements
from fempde.spde.sampling import Sampled

# A row of parameters: log(theta dt / delta^2), log(sigma^2 dt), c dt, the variance that noise gives
# X_k, and three more as in `Sampled`. Each group of locations has its own first two.
STEP, SCALE, LOSS, NOISE, EXPOSURE, BLUR, DISPERSION = range(7)

# Gaussian priors keep the fit regular where the data say nothing.
EXPOSURE_PRIOR = 0.5, 0.5  # mean and sd, as shares of a frame: 0 and 1 are both one sd away
BLUR_SD = 1.0  # squared pixels, of the variance of the point spread function
DISPERSION_SD = 1 / 6  # squared pixels. Differences have -1/12, and explicit steps add up to 1/4

NUDGE = 1e-5  # relative, in forward differences


@dataclass(frozen=True, eq=False)
class JointLikelihood:
    """`sigma` is None if it is fitted. If `varying`, each location is a group, and else all are."""

    measurements: Measurements
    periodogram: Periodogram
    sigma: float | None
    varying: bool

    @cached_property
    def power(self) -> Array:
        power = self.periodogram.power
        return power if self.varying else power.mean(axis=0, keepdims=True)

    @cached_property
    def counts(self) -> Array:
        """The coefficients in each band of a group."""
        return self.periodogram.sizes * len(self.periodogram.power) / len(self.power)

    @cached_property
    def pixel(self) -> float:
        """(spacing / delta)^2, or 0 where the grid is known to do no harm."""
        taken = self.measurements
        return 0.0 if taken.discrete_laplacian else (taken.spacing / taken.probes.delta) ** 2

    @cached_property
    def local(self) -> list[int]:
        return [STEP, SCALE] if self.sigma is None else [STEP]

    @cached_property
    def shared(self) -> list[int]:
        taken = self.measurements
        stated = {LOSS: taken.loss, NOISE: taken.noise, EXPOSURE: taken.exposure}
        unknown = [index for index, value in stated.items() if value is None]
        return unknown + ([BLUR, DISPERSION] if self.pixel else [])

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        """The means and precisions of the shared parameters."""
        means, sds = np.zeros(7), np.full(7, np.inf)
        means[EXPOSURE], sds[EXPOSURE] = EXPOSURE_PRIOR
        sds[[BLUR, DISPERSION]] = self.pixel * np.array([BLUR_SD, DISPERSION_SD])
        return means[self.shared], sds[self.shared] ** -2

    def sampled(self, row: Array) -> Sampled:
        return replace(
            self.measurements.sampled(np.exp(row[STEP]) / self.measurements.tau),
            loss=row[LOSS],
            noise=row[NOISE] / np.exp(row[SCALE]),
            exposure=row[EXPOSURE],
            blur=row[BLUR],
            dispersion=row[DISPERSION],
            nyquist=np.pi**2 / self.pixel if self.pixel else np.inf,
        )

    def expected(self, rows: Array) -> Array:
        """The mean of `power`."""
        return np.array(
            [np.exp(row[SCALE]) * self.periodogram.expected(self.sampled(row)) for row in rows]
        )

    def log_posterior(self, rows: Array, expected: Array) -> float:
        if not (np.isfinite(expected).all() and (levels := np.linalg.eigvalsh(expected)).min() > 0):
            return -np.inf
        ratios = np.einsum("gbii->gb", np.linalg.solve(expected, self.power))
        means, precisions = self.prior
        misfit = (np.log(levels).sum(axis=-1) + ratios).sum(axis=0) @ self.counts
        return float(-(misfit + precisions @ (rows[0, self.shared] - means) ** 2) / 2)

    def nudges(self, rows: Array) -> Array:
        """Steps for differences in each parameter, small on its own scale."""
        law, scale = self.measurements.probes.kernel.law, np.exp(rows[:, SCALE].mean())
        decay = np.exp(rows[:, STEP].mean()) * law.moment(1) + abs(rows[0, LOSS])
        return NUDGE * np.array([1, 1, decay, scale, 1, 1 / law.kappa, 1 / law.kappa])

    def whitened(self, rows: Array, expected: Array, indices: list[int]) -> tuple[Array, Array]:
        """F^(-1/2), and between two of it the derivatives of F by these parameters."""
        root, nudges = np.linalg.inv(np.linalg.cholesky(expected)), self.nudges(rows)
        changes = [
            (self.expected(rows + np.diag(nudges)[i]) - expected) / nudges[i] for i in indices
        ]
        return root, root @ np.array(changes) @ root.mT

    def start(self) -> Array:
        """The best of a coarse scan over the step and the noise, for all locations pooled."""
        taken, pooled = self.measurements, replace(self, varying=False)
        law, stated = taken.probes.kernel.law, taken.sampled(1.0)
        exposure = EXPOSURE_PRIOR[0] if taken.exposure is None else stated.exposure
        channels = np.arange(self.power.shape[-1])
        white = np.array([law.moment(order) for order in range(3)])[channels[:, None] + channels]
        noises = np.r_[0, np.geomspace(0.1, 1e4, 8)][: None if taken.noise != 0 else 1]
        best, start = -np.inf, np.zeros(7)
        for decay in np.geomspace(1 / taken.steps, 3, 10):
            row = np.array([np.log(decay / law.moment(1)), 0, stated.loss, 0, exposure, 0, 0])
            shapes = pooled.expected(row[None]) + noises[:, None, None, None] * white
            ratios = np.einsum("gbii->gb", np.linalg.solve(shapes, pooled.power))
            scales = np.average(ratios, axis=1, weights=pooled.counts) / len(channels)
            values = -np.linalg.slogdet(scales[:, None, None, None] * shapes)[1] @ pooled.counts
            if values.max() > best:
                best, k, start = values.max(), values.argmax(), row
                start[[SCALE, NOISE]] = np.log(scales[k]), noises[k] * scales[k]
        if self.sigma is not None:
            start[SCALE] = np.log(self.sigma**2 * taken.dt)
        if taken.noise is not None:
            start[NOISE] = taken.noise**2 * taken.pixel_volume
        return np.tile(start, (len(self.power), 1))
