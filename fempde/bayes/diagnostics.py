"""Whether chains can be believed.

These are the statistics of Vehtari et al. (2021), and a test holds them to ArviZ's figures. To
import ArviZ for them would take as long as a small fit takes to sample.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fempde.arrays import Array

GREATEST_RHAT = 1.01


@dataclass(frozen=True)
class Diagnostics:
    ess: float  # the smaller of those for the bulk and for the variance
    rhat: float
    stuck: bool

    @staticmethod
    def of(draws: Array) -> Diagnostics:
        """The worst over some quantities, from their draws by (chain, draw, quantity)."""
        each = [Diagnostics._of_one(draws[..., k]) for k in range(draws.shape[-1])]
        ess, rhat, stuck = zip(*((one.ess, one.rhat, one.stuck) for one in each))
        return Diagnostics(min(ess), max(rhat), any(stuck))

    @staticmethod
    def _of_one(draws: Array) -> Diagnostics:
        # The formulas would give a chain that never moves its full length.
        if (np.count_nonzero(np.diff(draws), axis=1) < 0.02 * draws.shape[1]).any():
            return Diagnostics(0.0, np.inf, stuck=True)
        if len(draws) == 1:
            draws = draws[:, : draws.shape[1] // 2 * 2].reshape(2, -1)
        half, centred = draws.shape[1] // 2, draws - draws.mean()
        halves = np.vstack([centred[:, :half], centred[:, -half:]])
        bulk, folded = _normal_scores(halves), _normal_scores(np.abs(halves - np.median(halves)))
        ess = min(_ess(bulk), _ess(halves**2))
        return Diagnostics(ess, max(_rhat(bulk), _rhat(folded)), stuck=False)

    def reach(self, ess: float) -> bool:
        return self.ess >= ess and self.rhat < GREATEST_RHAT


def _normal_scores(draws: Array) -> Array:
    """Of the ranks. Equal draws, which every rejection makes, share their mean rank."""
    _, which, counts = np.unique(draws, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[which]


def _variances(draws: Array) -> tuple[float, float]:
    """Within a chain, and of the posterior with the chains' differences counted."""
    within = draws.var(axis=1, ddof=1).mean()
    return within, within * (1 - 1 / draws.shape[1]) + draws.mean(axis=1).var(ddof=1)


def _rhat(draws: Array) -> float:
    within, whole = _variances(draws)
    return float(np.sqrt(whole / within))


def _ess(draws: Array) -> float:
    """By Geyer's rule: the correlations count in pairs, while those are positive and fall."""
    length, (within, whole) = draws.shape[1], _variances(draws)
    spectra = np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length)
    covariances = np.fft.irfft(np.square(np.abs(spectra)).mean(axis=0))[:length] / length
    correlations = np.r_[1, 1 - (within - covariances[1:]) / whole]
    pairs = correlations[: (length - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    last = np.r_[np.flatnonzero(pairs <= 0), len(pairs) - 1][0]
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + max(correlations[2 * last], 0)
    return float(draws.size / max(time, 1 / np.log10(draws.size)))
