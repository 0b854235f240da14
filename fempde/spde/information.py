"""The constants V of a kernel: an estimator's variance is theta V delta^2 / (M T)."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.spde.kernel import Kernel
from fempde.spde.law import SpectralLaw


@dataclass(frozen=True)
class VarianceConstants:
    """For continuous observation and known sigma. `proxy` is None where K does not admit it."""

    augmented: float
    efficient: float
    proxy: float | None


def variance_constants(kernel: Kernel) -> VarianceConstants:
    """2 / m(1), 1 / I, and 4 E[1 / (lam lam' (lam + lam'))] / m(-1)^2."""
    law, proxy = kernel.law, None
    if kernel.is_laplacian:
        shares = law.weights / law.rates / law.moment(-1)
        proxy = float(4 * shares @ (1 / (law.rates + law.rates[:, None])) @ shares)
    return VarianceConstants(2 / law.moment(1), 1 / spectral_information(kernel), proxy)


def spectral_information(kernel: Kernel) -> float:
    """I = (1 / 2 pi) Int_0^inf (d/dtheta log S)^2 dw, with S = E[1 / (theta^2 lam^2 + w^2)]."""
    w, widths = time_frequencies(kernel.law)
    return float(widths @ spectrum_and_score(kernel.law, w)[1] ** 2 / (2 * np.pi))


def time_frequencies(law: SpectralLaw) -> tuple[Array, Array]:
    """The trapezoidal rule in log w, which converges exponentially for these integrands."""
    spacing = 0.25
    w = law.moment(1) * np.exp(np.arange(-18, 10, spacing))
    return w, spacing * w


def spectrum_and_score(law: SpectralLaw, w: Array) -> tuple[Array, Array]:
    """S(w) and d/dtheta log S(w), at theta = 1."""
    response = 1 / (law.rates**2 + w[:, None] ** 2)
    spectrum = response @ law.weights
    return spectrum, -2 * (response * law.rates) ** 2 @ law.weights / spectrum
