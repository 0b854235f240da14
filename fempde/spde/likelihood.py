"""Whittle's likelihood of local measurements, in the cosine transform of each series.

The spectrum is replaced by the exact mean of the periodogram, so neither the time step nor the
ends of the record bias it. Unlike Fourier's, the cosine transform sees no jump between the ends.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from fempde.arrays import Array
from fempde.spde.measurements import Measurements
from fempde.spde.sampling import Sampled

WIDEST_BAND = 0.15  # relative, in frequency


@dataclass(frozen=True, eq=False)
class Periodogram:
    """Mean products of cosine coefficients, as `power` by (location, band, channel, channel).

    The channels are X and, if wanted, -delta^2 XL. A band lies at one of `angles` and holds `sizes`
    of a series' coefficients k, over which (-1)^k has the mean `parity`.
    """

    length: int
    angles: Array
    sizes: Array
    parity: Array
    power: Array

    @staticmethod
    def of(measurements: Measurements, with_laplacians: bool = False) -> Periodogram:
        measurements.require_usable()
        channels, (length, count) = [measurements.values], measurements.values.shape
        if with_laplacians and measurements.laplacians is not None:
            channels.append(-(measurements.probes.delta**2) * measurements.laplacians)
        # The spectrum's curvature within a band then errs by a fraction of the standard error.
        width = min(WIDEST_BAND, (length * count) ** -0.25)
        numbers = np.arange(1, length)
        _, starts, sizes = np.unique(
            np.log(numbers) // width, return_index=True, return_counts=True
        )

        def by_band(values: Array) -> Array:
            return (np.add.reduceat(values, starts, axis=-1) / sizes).T

        power = np.empty((count, len(sizes), len(channels), len(channels)))
        for index in range(count):
            cosines = fft.dct([each[:, index] for each in channels], norm="ortho")[:, 1:]
            power[index] = by_band(cosines[:, None] * cosines)
        angles, parity = by_band(np.array([np.pi * numbers / length, 1 - 2 * (numbers % 2)])).T
        return Periodogram(length, angles, sizes.astype(float), parity, power)

    def expected(self, sampled: Sampled) -> Array:
        """The mean of a location's `power`, at sigma^2 dt = 1."""
        moments = sampled.cosine_power(self.angles, self.parity, self.length) / sampled.step
        channels = np.arange(self.power.shape[-1])
        return moments[:, channels[:, None] + channels]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The likelihood of theta from the X_k alone, where the readings and the reaction are known.

    Make one with `Likelihood.of(measurements)`.
    """

    measurements: Measurements
    periodogram: Periodogram

    @staticmethod
    def of(measurements: Measurements) -> Likelihood:
        return Likelihood(measurements, Periodogram.of(measurements))

    def __call__(self, theta: float, sigma: float | None = None) -> float:
        """The log-likelihood of the diffusivity `theta`. Without `sigma`, at the best one."""
        taken, sizes = self.measurements, self.periodogram.sizes
        expected = self.periodogram.expected(taken.sampled(theta)).ravel()
        ratios = self.periodogram.power.mean(axis=0).ravel() / expected
        scale = np.average(ratios, weights=sizes) if sigma is None else sigma**2 * taken.dt
        return float(-len(taken.probes) * sizes @ (np.log(scale * expected) + ratios / scale) / 2)

    def sigma(self, theta: float) -> float:
        """Sigma from the quadratic variation, freed of the time step's bias at this `theta`."""
        taken = self.measurements
        unit = taken.sampled(theta).mean_square_increment * taken.probes.delta**2 / theta
        return float(np.sqrt(np.mean(np.diff(taken.values, axis=0) ** 2) / unit))
