"""The errors of readings: their size, their correlation in time, and each sensor's offset."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.model.series import Panel

EVIDENCE_FOR_CORRELATION = 9.0  # twice the log-likelihood ratio: three sigma
READINGS_FOR_CORRELATION = 100_000  # enough to know it; more only cost time


@dataclass(frozen=True)
class Noise:
    """Reading = u + offset + sd e(t), where e has the correlation exp(-|dt|/correlation_time)."""

    sd: float
    correlation_time: float = 0.0
    offset_sd: float = 0.0

    def mean_precision(self, lengths: Array) -> Array:
        """The weight of a series' whitened mean, which its offset blurs."""
        return 1 / (self.sd**2 + self.offset_sd**2 * lengths)


def roughness(panels: list[Panel]) -> float:
    """A first guess of the sd, from differences between neighbouring readings."""
    parts = [
        (panel.scales * panel.weights[:, 2:] * np.diff(panel.values, 2))[
            np.broadcast_to(panel.weights[:, 2:] > 0, panel.values[:, 2:].shape)
        ]
        for panel in panels
    ]
    bends = np.abs(np.concatenate(parts))
    spread = np.concatenate([panel.values.ravel() for panel in panels]).std()
    guess = np.median(bends) / 0.6745 / np.sqrt(6) if len(bends) > 10 else 0.1 * spread
    return float(max(guess, 1e-3 * spread))


def correlation_time(panels: list[Panel], residuals: list[Array], span: float) -> float:
    """The restricted maximum likelihood estimate, or 0 if the residuals do not call for one.

    Each panel's residuals are by (copy, sensor, reading). Squares are summed over the copies,
    so that draws of the fit's own error can make up for the noise that the fit has absorbed.
    """
    from scipy.optimize import minimize_scalar

    every = 1 + sum(panel.values.size for panel in panels) // READINGS_FOR_CORRELATION
    parts = [(_thinned(panel, every), r[:, ::every]) for panel, r in zip(panels, residuals)]

    def deviance(time: float) -> float:
        squares, volume, count = 0.0, 0.0, 0.0
        for panel, residual in parts:
            white = panel.whiten(residual, time) * panel.scales
            direction, lengths = panel.offset(time)
            squares += np.vdot(white, white) - np.square((white * direction).sum(axis=-1)).sum()
            rows = len(panel.scales) / len(panel.weights)
            shrinkage = np.log1p(-np.exp(-2 * panel.gaps / time)).sum() if time else 0
            volume += rows * (shrinkage + np.log(lengths).sum())
            count += rows * np.count_nonzero(panel.weights) - len(panel.scales)
        return count * np.log(squares) + volume

    step = typical_gap(panels)
    bounds = np.log(0.15), np.log(max(span / step, 1))
    best = minimize_scalar(
        lambda log: deviance(step * np.exp(log)), bounds=bounds, options={"xatol": 0.02}
    )
    supported = deviance(0) - best.fun > EVIDENCE_FOR_CORRELATION
    return float(step * np.exp(best.x)) if supported else 0.0


def offset_sd(means: Array, leverages: Array, lengths: Array, sd: float) -> float:
    """The restricted maximum likelihood estimate, from the residuals of the whitened means.

    A residual of leverage h has 1 - h of its row's variance, and counts for 1 - h of a reading.
    """
    free = np.maximum(1 - leverages, 1e-12)
    smallest, largest = sd**2 / lengths.max() * 1e-3, (means**2 / free / lengths).max()
    if largest <= smallest:
        return 0.0
    trials = np.r_[0, np.geomspace(smallest, largest, 200)]
    variances = sd**2 + trials[:, None] * lengths
    deviances = (free * np.log(variances) + means**2 / variances).sum(axis=1)
    return float(np.sqrt(trials[deviances.argmin()]))


def typical_gap(panels: list[Panel]) -> float:
    gaps = np.concatenate([panel.gaps[np.isfinite(panel.gaps)] for panel in panels])
    return float(np.median(gaps)) if len(gaps) else np.inf


def _thinned(panel: Panel, every: int) -> Panel:
    rows = {name: each[::every] for name, each in vars(panel).items() if name != "sensors"}
    return Panel(panel.sensors, **rows)
