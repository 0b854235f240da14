"""A measurement seen at discrete times: a mixture of autoregressions, one for each rate lam.

Everything here is at theta = sigma = delta = 1, so `step` stands for theta dt / delta^2.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from fempde.arrays import Array
from fempde.spde.law import SpectralLaw

_NODES, _WEIGHTS = special.roots_legendre(96)
# A rule for the mean over (0, pi), graded towards zero, where the spectra are peaked.
ANGLES = np.pi * ((_NODES + 1) / 2) ** 4
ANGLE_WEIGHTS = 2 * ((_NODES + 1) / 2) ** 3 * _WEIGHTS
_NUDGE = 1e-4  # of log theta, in central differences
_SERIES = 1e-3  # below it, a first-order series loses less than rounding does
_FORGOTTEN = 12.0  # a mode that decays by more from one sample to the next is as good as white
_UNSTABLE = 0.05  # modes that an explicit scheme damps less are beyond the reach of its mesh


class _Autoregressions(NamedTuple):
    """Each has a lam, a variance, and the correlation 1 - decrement between successive samples."""

    rates: Array
    variances: Array
    decrements: Array


@dataclass(frozen=True, eq=False)
class Sampled:
    """The law of one location's series.

    Args:
        law: the kernel's law of lam.
        step: theta dt / delta^2.
        implicitness: that of the scheme that made the path, or None for an exact path.
        loss: c dt, for a reaction -c u.
        noise: the variance that the readings' noise gives a sample, over sigma^2 dt.
        exposure: the share of dt over which a sample averages the path.
        blur: the optics multiply a mode's variance by exp(-blur lam).
        dispersion: the grid multiplies a mode's rate by about 1 + dispersion lam.
        nyquist: the highest lam on the grid. Blur and dispersion grow no further beyond it.
        centred: the number of samples whose mean was subtracted, or 0.
    """

    law: SpectralLaw
    step: float
    implicitness: float | None = None
    loss: float = 0.0
    noise: float = 0.0
    exposure: float = 0.0
    blur: float = 0.0
    dispersion: float = 0.0
    nyquist: float = np.inf
    centred: int = 0

    @property
    def mean_square(self) -> float:
        return float(self._modes.variances.sum() - self._variances_of_mean.sum())

    @property
    def mean_square_increment(self) -> float:
        return float(2 * self._modes.variances @ self._modes.decrements)

    @property
    def augmented_ratio(self) -> float:
        """E[XL (X' - X)] / E[XL (XL + XL') / 2]. For exact readings it is close to `step`."""
        rates, variances, decrements = self._modes
        return float((variances * rates) @ decrements / self._augmented_denominator)

    def spectrum(self, angles: Array) -> Array:
        """The aliased spectrum F."""
        return self._response(angles) @ self._innovations

    def cosine_power(self, angles: Array, parity: Array, length: int) -> Array:
        """The mean squares of the cosine coefficients k = length angle / pi of `length` samples.

        They differ from the spectrum by a term from the record's ends, in which `parity` is
        (-1)^k. Column p weighs the modes by lam^p: 0 is for X, 2 for XL, and 1 for -X XL.
        """
        rates, variances, decrements = self._modes
        response, kept = self._response(angles), 1 - decrements
        powers = np.column_stack([np.ones(len(rates)), rates, rates**2])
        ends = (4 * variances * kept * decrements**2 / length)[:, None] * powers
        near, far = np.hsplit(response**2 @ np.hstack([ends, ends * (kept**length)[:, None]]), 2)
        spectra = response @ (self._innovations[:, None] * powers)
        return spectra - np.cos(angles / 2)[:, None] ** 2 * (near - parity[:, None] * far)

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
        derivative = ANGLE_WEIGHTS @ (weight * self._score)
        return float(2 * self.step * (ANGLE_WEIGHTS @ weight**2) / derivative**2)

    def augmented_variance(self) -> float:
        """V of the root of Sum XL (X' - X - ratio (XL + XL') / 2), by the sandwich formula."""
        rates, ratio = self._modes.rates, self.augmented_ratio
        modes = self._response(ANGLES) * self._innovations
        shift = np.exp(1j * ANGLES)[:, None]
        residual = shift - 1 + ratio * rates * (shift + 1) / 2
        own = (modes @ rates**2) * (modes * np.abs(residual) ** 2).sum(axis=1)
        crossed = ((modes * residual) @ rates) ** 2
        upper, lower = (each.augmented_ratio for each in self._neighbours)
        derivative = (upper - lower) / (2 * _NUDGE) * self._augmented_denominator
        return float(self.step * ANGLE_WEIGHTS @ (own + crossed.real) / derivative**2)

    @cached_property
    def _modes(self) -> _Autoregressions:
        """Noise and exposure add to each mode a white part, listed as a mode of its own."""
        rates, weights = self.law.rates, self.law.weights
        resolved = np.minimum(rates, self.nyquist)
        diffusion = self.step * rates * np.exp(np.arcsinh(self.dispersion * resolved))
        # A growing mode has no stationary law. Such modes are slow, and a kernel barely sees them.
        decay = np.maximum(diffusion + self.loss, abs(self.loss))
        variances = weights * np.exp(-self.blur * resolved) * self.step / (2 * decay)
        white = weights * self.noise * self.step
        if self.implicitness is not None:
            implicit = 1 + self.implicitness * diffusion
            decrements = np.minimum(decay / implicit, 2 - 1e-9)
            damping = implicit - decay / 2
            variances = np.where(damping > _UNSTABLE, variances / np.maximum(damping, _UNSTABLE), 0)
        else:
            capped, window = np.minimum(decay, _FORGOTTEN), self.exposure * decay
            decrements = -np.expm1(-capped)
            if self.exposure:
                # Averaging scales the covariance at each lag but 0 by (sinh(w/2) / (w/2))^2.
                gain = special.exprel(-window) ** 2 * np.exp(window - decay + capped)
                deficit = np.where(window < _SERIES, window / 3, gain - _mean_of_decay(window))
                white, variances = white - variances * deficit, variances * gain
        if not white.any():
            return _Autoregressions(rates, variances, decrements)
        return _Autoregressions(
            np.concatenate([rates, rates]),
            np.concatenate([variances, white]),
            np.concatenate([decrements, np.ones(len(rates))]),
        )

    @property
    def _variances_of_mean(self) -> Array:
        """Each mode's share of the variance of the mean that was subtracted."""
        _, variances, decrements = self._modes
        if not (n := self.centred):
            return np.zeros(len(variances))
        return variances * (1 / n + (1 - decrements) * _mean_of_decay(n * decrements))

    @property
    def _augmented_denominator(self) -> float:
        rates, variances, decrements = self._modes
        return float(rates**2 @ (variances * (1 - decrements / 2) - self._variances_of_mean))

    def _response(self, angles: Array) -> Array:
        decrements = self._modes.decrements
        return 1 / (decrements**2 + np.outer(4 * np.sin(angles / 2) ** 2, 1 - decrements))

    @property
    def _innovations(self) -> Array:
        _, variances, decrements = self._modes
        return variances * decrements * (2 - decrements)

    @property
    def _neighbours(self) -> list[Sampled]:
        return [replace(self, step=step) for step in self.step * np.exp([_NUDGE, -_NUDGE])]

    @property
    def _score(self) -> Array:
        """d log F / d log theta. At fixed dt, F is `spectrum` divided by theta."""
        upper, lower = (each.spectrum(ANGLES) for each in self._neighbours)
        return np.log(upper / lower) / (2 * _NUDGE) - 1


def _mean_of_decay(z: Array) -> Array:
    """The mean of exp(-z |s - t|) over the unit square."""
    return np.where(z < _SERIES, 1 - z / 3, 2 * (1 - special.exprel(-z)) / np.maximum(z, _SERIES))
