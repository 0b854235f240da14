"""What nearness costs the estimators that see X alone, whose theory has one kernel in all space."""

from functools import lru_cache

import numpy as np
from scipy.interpolate import CubicSpline

from fempde.arrays import Array
from fempde.spde.information import spectrum_and_score, time_frequencies
from fempde.spde.kernel import Kernel
from fempde.spde.law import plane_wave_average
from fempde.spde.probes import Probes

_DISTANCES = np.geomspace(2, 128, 37)  # in units of delta


def variance_inflation(probes: Probes, proxy: bool) -> float:
    """Two locations' estimates have their squared coherence as correlation, suitably averaged."""
    if len(probes) == 1:
        return 1.0
    widths, spectrum, score, coherence = _spectra(probes.kernel)
    weights = widths * (spectrum if proxy else score) ** 2
    correlations = weights @ coherence**2 / weights.sum()
    pairs = np.interp(probes.distances() / probes.delta, _DISTANCES, correlations, right=0)
    return float(1 + 2 * pairs.sum() / len(probes))


def edge_bias(probes: Probes) -> float:
    """The size of the efficient estimator's relative bias from each kernel's mirror image.

    An edge, or the far side of a torus, changes the spectrum by the coherence with that image.
    """
    widths, _, score, coherence = _spectra(probes.kernel)
    biases = np.abs((widths * score) @ coherence) / (widths @ score**2)
    each = np.interp(2 * probes.room / probes.delta, _DISTANCES, biases, right=0)
    return float(each.mean() * (2 if probes.periods.any() else 1))


@lru_cache(maxsize=32)
def _spectra(kernel: Kernel) -> tuple[Array, Array, Array, Array]:
    """A quadrature in w; S, its score, and the coherence at each distance there."""
    law = kernel.law
    w, widths = time_frequencies(law)
    xi = np.arange(0.0025, 6 * np.sqrt(law.kappa), 0.005)
    density = np.maximum(CubicSpline(law.frequencies, law.density)(xi), 0)
    modes = density / (xi**4 + w[:, None] ** 2)
    crossed = modes @ plane_wave_average(kernel.dimension, np.outer(xi, _DISTANCES))
    return widths, *spectrum_and_score(law, w), crossed / modes.sum(axis=1)[:, None]
