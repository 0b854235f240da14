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

    def predict(self, histories: Array, amplitudes: Array) -> Array:
        """The series, from histories (time, function) and amplitudes (..., function, sensor)."""
        own = amplitudes[..., self.sensors].mT
        if len(self.times) == 1:
            return own @ histories[self.times[0]].T
        return (histories[self.times] @ own[..., None])[..., 0]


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
