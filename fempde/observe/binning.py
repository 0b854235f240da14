"""Means over neighbouring sensors, for images with far more pixels than a solution has features.

The model's predictions are averaged in the same way, so binning adds no bias.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fempde.arrays import Array, Indices
from fempde.inputs.observations import Observations

MOST_SENSORS = 4096


def binned(readings: Observations) -> tuple[Observations, sp.csr_array | None]:
    """The readings of the bins, and the matrix that averages the sensors into them.

    The bins' `sd` is relative to that of one reading where the readings state none.
    """
    sensors, times = len(readings.sensors), len(readings.times)
    if sensors <= MOST_SENSORS or len(readings) < 0.9 * sensors * times or readings.position_sd:
        return readings, None
    home = _homes(readings.sensors)
    slot = (home * times).astype(np.int32)[readings.sensor_index] + readings.time_index
    precision = None if readings.sd is None else readings.sd**-2.0
    weighted = readings.values if precision is None else readings.values * precision
    weight, sums = np.bincount(slot, precision), np.bincount(slot, weighted)
    used = np.flatnonzero(weight)
    share = np.bincount(readings.sensor_index, precision).astype(float)
    share /= np.bincount(home, share)[home]
    bins = sp.csr_array((share, (home, np.arange(sensors))))
    stated = 1.0 if precision is not None else readings.noise or 1.0
    means = replace(
        readings,
        sensors=bins @ readings.sensors,
        sensor_index=(used // times).astype(np.int32),
        time_index=(used % times).astype(np.int32),
        values=sums[used] / weight[used],
        sd=stated / np.sqrt(weight[used]),
        noise=None,
        first_rows=None,
        sensor_names=None,
    )
    return means, bins


def _homes(points: Array) -> Indices:
    """The bin of each point, on the finest square grid that leaves few enough of them in use."""
    corner, extent = points.min(axis=0), np.ptp(points, axis=0)
    across = MOST_SENSORS
    while True:
        cell = np.floor((points - corner) / extent.max() * (across - 1e-6)).astype(np.int64)
        used, home = np.unique(cell @ across ** np.arange(len(extent)), return_inverse=True)
        if len(used) <= MOST_SENSORS:
            return home
        across //= 2
