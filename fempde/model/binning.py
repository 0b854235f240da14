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
    if sensors <= MOST_SENSORS or len(readings) < 0.5 * sensors * times or readings.position_sd:
        return readings, None
    home = _homes(readings.sensors)
    precision = None if readings.sd is None else readings.sd**-2.0
    share = np.bincount(readings.sensor_index, precision) / np.bincount(readings.sensor_index)
    share /= np.bincount(home, share)[home]
    weights = share[readings.sensor_index]
    slot = (home * times)[readings.sensor_index] + readings.time_index
    # A gap would move its bin's centre, which on a slope is a large error. So the bin waits.
    whole = np.flatnonzero(np.abs(np.bincount(slot, weights) - 1) < 1e-9)
    count = int(home.max()) + 1
    if len(whole) < 0.2 * count * times:
        return readings, None
    sd = (readings.noise or 1.0) if readings.sd is None else readings.sd
    used, index = np.unique(whole // times, return_inverse=True)
    frames, frame = np.unique(whole % times, return_inverse=True)
    bins = sp.csr_array((share, (home, np.arange(sensors))))[used]
    left_out = (
        f"{1 - len(whole) / (count * times):.1%} of the bins' means had gaps, and were left out."
    )
    means = replace(
        readings,
        sensors=bins @ readings.sensors,
        times=readings.times[frames],
        sensor_index=index.astype(np.int32),
        time_index=frame.astype(np.int32),
        values=np.bincount(slot, weights * readings.values)[whole],
        sd=np.sqrt(np.bincount(slot, np.square(weights * sd))[whole]),
        noise=None,
        notes=readings.notes + (left_out,) * (len(whole) < count * times),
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
