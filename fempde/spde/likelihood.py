"""The likelihood of the diffusivity from the measurements X_k alone.

It is Whittle's, with the spectrum replaced by the exact mean of the periodogram, so that neither
the time step nor the ends of the record bias it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, stats

from fempde.arrays import Array
from fempde.spde.measurements import Measurements

BAND_WIDTH = 0.02  # relative; the spectrum is as good as constant across it


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The periodogram, as its mean `power` over bands at `angles` that hold `counts` ordinates."""

    measurements: Measurements
    angles: Array
    counts: Array
    power: Array

    @staticmethod
    def of(measurements: Measurements) -> "Likelihood":
        measurements.require_usable()
        differenced = measurements.probes.kernel.has_mass
        length = len(measurements.values) - differenced
        numbers = np.arange(1, (length + 1) // 2)
        power = np.zeros(len(numbers))
        for series in measurements.values.T:
            power += np.abs(fft.rfft(np.diff(series) if differenced else series)[numbers]) ** 2
        _, band, sizes = np.unique(
            np.log(numbers) // BAND_WIDTH, return_inverse=True, return_counts=True
        )
        counts = sizes * float(len(measurements.probes))
        angles = 2 * np.pi * np.bincount(band, numbers) / sizes / length
        return Likelihood(measurements, angles, counts, np.bincount(band, power) / counts / length)

    def __call__(self, theta: float, sigma: float | None = None) -> float:
        """The log-likelihood. Without `sigma`, at the one that fits best."""
        expected = self.expected(theta)
        expected *= self._scale(expected) if sigma is None else sigma**2
        return float(-self.counts @ (np.log(expected) + self.power / expected))

    def expected(self, theta: float) -> Array:
        """The mean of `power` at sigma = 1."""
        probes = self.measurements.probes
        length = len(self.measurements.values) - probes.kernel.has_mass
        sampled = self.measurements.sampled(theta)
        unit = sampled.periodogram(self.angles, length, probes.kernel.has_mass)
        return unit * probes.delta**2 / theta

    def sigma(self, theta: float) -> float:
        """The noise level from the quadratic variation, freed of the time step's bias."""
        taken = self.measurements
        unit = taken.sampled(theta).mean_square_increment * taken.probes.delta**2 / theta
        return float(np.sqrt(np.mean(np.diff(taken.values, axis=0) ** 2) / unit))

    def goodness_of_fit(self, theta: float, octaves: int | None = None) -> float:
        """The p-value of the spectrum's shape, over all octaves of frequency or the highest."""
        ratio = self.power / self.expected(theta)
        _, octave = np.unique(np.log2(np.pi / self.angles).astype(int), return_inverse=True)
        counts = np.bincount(octave, self.counts)[:octaves]
        sums = np.bincount(octave, self.counts * ratio)[:octaves]
        means = sums / counts * counts.sum() / sums.sum()
        deviance = 2 * counts @ (means - 1 - np.log(means))
        return float(stats.chi2.sf(deviance, max(len(counts) - 1, 1)))

    def _scale(self, expected: Array) -> float:
        return float(self.counts @ (self.power / expected) / self.counts.sum())
