"""A measurement seen at discrete times: a mixture of autoregressions, one for each rate lam.

Everything here is at theta = sigma = delta = 1, so `step` stands for theta dt / delta^2.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from fempde.arrays import Array
from fempde.spde.law import SpectralLaw

_NODES, _WEIGHTS = special.roots_legendre(96)
# A rule for the mean over (0, pi), graded towards zero, where the spectra are peaked.
ANGLES = np.pi * ((_NODES + 1) / 2) ** 4
ANGLE_WEIGHTS = 2 * ((_NODES + 1) / 2) ** 3 * _WEIGHTS
_NUDGE = 1e-4


@dataclass(frozen=True, eq=False)
class Sampled:
    """`implicitness` is that of the scheme that made the path, or None for an exact path."""

    law: SpectralLaw
    step: float
    implicitness: float | None = None

    @cached_property
    def losses(self) -> Array:
        """1 - a, where a is a mode's correlation from one sample to the next."""
        decay = self.step * self.law.rates
        if self.implicitness is None:
            return -np.expm1(-decay)
        return np.minimum(decay / (1 + self.implicitness * decay), 2 - 1e-9)

    @cached_property
    def variances(self) -> Array:
        """Each mode's share of the stationary variance."""
        exact = self.law.weights / (2 * self.law.rates)
        if self.implicitness is None:
            return exact
        # Modes that an explicit scheme cannot carry are beyond the reach of its mesh.
        damping = 1 + (self.implicitness - 0.5) * self.step * self.law.rates
        return np.where(damping > 0.05, exact / np.maximum(damping, 0.05), 0)

    @property
    def mean_square(self) -> float:
        return float(self.variances.sum())

    @property
    def mean_square_increment(self) -> float:
        return float(2 * self.variances @ self.losses)

    @property
    def augmented_ratio(self) -> float:
        """E[XL (X' - X)] / E[XL (XL + XL') / 2], which is close to `step`."""
        tilted = self.variances * self.law.rates
        return float(tilted @ self.losses / (tilted @ (self.law.rates * (1 - self.losses / 2))))

    def spectrum(self, angles: Array) -> Array:
        """The aliased spectrum F."""
        return self._response(angles) @ self._innovations

    def periodogram(self, angles: Array, length: int, differenced: bool) -> Array:
        """The mean periodogram of `length` samples, or increments, at its Fourier frequencies.

        It differs from the spectrum by the leakage from the ends of the record.
        """
        response, kept = self._response(angles), 1 - self.losses
        sine = 2 * np.sin(angles / 2) ** 2
        first_lag = self.variances * (-(self.losses**2) if differenced else kept)
        leak = 2 * first_lag * (1 - kept**length) / length
        parts = response**2 @ np.column_stack([leak * (1 + kept**2), leak * self.losses**2])
        spectrum = response @ self._innovations * (2 * sine if differenced else 1)
        return spectrum + sine * parts[:, 0] - parts[:, 1]

    def efficient_variance(self, sigma_known: bool = True) -> float:
        """1 / I(step)."""
        score = self._score
        if not sigma_known:
            score = score - ANGLE_WEIGHTS @ score
        return float(2 * self.step / (ANGLE_WEIGHTS @ score**2))

    def proxy_variance(self, sigma_known: bool = True) -> float:
        """V of the estimator that matches the mean square, or its ratio to that of increments."""
        weight = self.spectrum(ANGLES)
        if not sigma_known:
            ratio = self.mean_square_increment / self.mean_square
            weight = weight * (4 * np.sin(ANGLES / 2) ** 2 - ratio)
        slope = ANGLE_WEIGHTS @ (weight * self._score)
        return float(2 * self.step * (ANGLE_WEIGHTS @ weight**2) / slope**2)

    def augmented_variance(self) -> float:
        """V of the root of Sum XL (X' - X - ratio (XL + XL') / 2), by the sandwich formula."""
        rates, ratio = self.law.rates, self.augmented_ratio
        modes = self._response(ANGLES) * self._innovations
        shift = np.exp(1j * ANGLES)[:, None]
        residual = shift - 1 + ratio * rates * (shift + 1) / 2
        own = (modes @ rates**2) * (modes * np.abs(residual) ** 2).sum(axis=1)
        crossed = ((modes * residual) @ rates) ** 2
        upper, lower = (each.augmented_ratio for each in self._neighbours)
        slope = (upper - lower) / (2 * _NUDGE) * self.variances @ (rates**2 * (1 - self.losses / 2))
        return float(self.step * ANGLE_WEIGHTS @ (own + crossed.real) / slope**2)

    def _response(self, angles: Array) -> Array:
        return 1 / (self.losses**2 + np.outer(4 * np.sin(angles / 2) ** 2, 1 - self.losses))

    @property
    def _innovations(self) -> Array:
        return self.variances * self.losses * (2 - self.losses)

    @property
    def _neighbours(self) -> list["Sampled"]:
        steps = self.step * np.exp([_NUDGE, -_NUDGE])
        return [Sampled(self.law, step, self.implicitness) for step in steps]

    @property
    def _score(self) -> Array:
        """d log F / d log theta. At fixed dt, F is `spectrum` divided by theta."""
        upper, lower = (each.spectrum(ANGLES) for each in self._neighbours)
        return np.log(upper / lower) / (2 * _NUDGE) - 1
