"""Readings as one series for each sensor, gathered into rectangular panels."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array, Indices
from fempde.inputs.observations import Observations


@dataclass(frozen=True, eq=False)
class Panel:
    """Series of about one length, a row each, padded with readings of weight zero.

    `times`, `gaps` and `weights` have a single row when the sensors agree on them.
    """

    sensors: Indices | slice
    readings: Indices  # the place of each among all the readings
    values: Array
    scales: Array  # (row, 1): a reading's sd is the noise's, over its scale times its weight
    weights: Array
    times: Indices
    gaps: Array  # since the reading before; inf where a reading starts afresh

    def whiten(self, series: Array, correlation_time: float) -> Array:
        """The innovations of an Ornstein-Uhlenbeck process, along the last axis. Not scaled."""
        white = series * self.weights
        if correlation_time:
            memory = np.exp(-self.gaps[:, 1:] / correlation_time)
            white[..., 1:] = (white[..., 1:] - memory * white[..., :-1]) / np.sqrt(1 - memory**2)
        return white

    def offset(self, correlation_time: float) -> tuple[Array, Array]:
        """A constant series after whitening: its direction, and its squared length."""
        white = self.whiten(np.ones_like(self.weights), correlation_time)
        length = np.square(white).sum(axis=1, keepdims=True)
        return white / np.sqrt(length), length

    def log_determinant(self, correlation_time: float) -> float:
        """Half that of the readings' covariance, for noise of sd one."""
        logs = -np.log(self.weights, out=np.zeros_like(self.weights), where=self.weights > 0)
        if correlation_time:
            logs += np.log1p(-np.exp(-2 * self.gaps / correlation_time)) / 2
        counts = np.count_nonzero(self.weights, axis=1)
        return float((logs.sum(axis=1) - counts * np.log(self.scales[:, 0])).sum())

    def predict(self, vectors: Array, coefficients: Array) -> Array:
        """The series, from a basis (time, vector) and coefficients (..., vector, sensor)."""
        own = coefficients[..., self.sensors].mT
        if len(self.times) == 1:
            return own @ vectors[self.times[0]].T
        if len(vectors) <= 16 * self.times.shape[1]:  # the sensors share most of their times
            rows = np.arange(len(self.times))[:, None]
            return (own @ vectors.T)[..., rows, self.times]
        return (vectors[self.times] @ own[..., None])[..., 0]

    def subset(self, rows: slice) -> Panel:
        """Some of the series, for work that does not ask which sensors they are."""
        arrays = {name: each for name, each in vars(self).items() if name != "sensors"}
        return Panel(
            self.sensors, **{k: each[rows] if len(each) > 1 else each for k, each in arrays.items()}
        )


def typical_gap(panels: list[Panel]) -> float:
    gaps = np.concatenate([panel.gaps[np.isfinite(panel.gaps)] for panel in panels])
    return float(np.median(gaps)) if len(gaps) else np.inf


def panels(readings: Observations, level: float) -> list[Panel]:
    """The readings less `level`."""
    counts = np.bincount(readings.sensor_index)
    firsts, classes = np.cumsum(counts) - counts, np.ceil(2 * np.log2(counts))
    precision = np.ones(len(readings)) if readings.sd is None else 1 / readings.sd
    found = []
    for kind in np.unique(classes):
        sensors = np.flatnonzero(classes == kind)
        step, length = np.arange(counts[sensors].max()), counts[sensors, None]
        index = firsts[sensors, None] + np.minimum(step, length - 1)
        weights, times = precision[index] * (step < length), readings.time_index[index]
        scales = weights.max(axis=1, keepdims=True)
        weights /= scales
        if (times == times[0]).all() and np.allclose(weights, weights[0], rtol=1e-7, atol=0):
            weights, times = weights[:1], times[:1]
        gaps = np.diff(readings.times[times], prepend=-np.inf)
        gaps[gaps == 0] = np.inf
        which = slice(None) if len(sensors) == len(counts) else sensors
        found.append(
            Panel(which, index, readings.values[index] - level, scales, weights, times, gaps)
        )
    return found
