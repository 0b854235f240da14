"""Means over neighbouring sensors, for images with far more pixels than a solution has features.

The model's predictions are averaged in the same way, so binning adds no bias.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from fempde.arrays import Array, Indices
from fempde.inputs.observations import Observations

MOST_SENSORS, FEWEST_BINS = 4096, 500
LOST_POWER = 0.02  # of the changes in time, and so about that share of the information on D


def binned(
    readings: Observations, like: Observations | None = None
) -> tuple[Observations, sp.csr_array | None]:
    """The readings of the bins, and the matrix that averages the sensors into them.

    The bins' `sd` is relative to that of one reading where the readings state none. `like` has
    other values at the same places and times, which then choose the bins.
    """
    sensors, times = len(readings.sensors), len(readings.times)
    if sensors <= MOST_SENSORS or len(readings) < 0.5 * sensors * times or readings.position_sd:
        return readings, None
    home = _homes(like or readings)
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


def _homes(readings: Observations) -> Indices:
    """The bin of each sensor: a large one, unless that would hide how the readings change."""
    grids = list(_grids(readings.sensors))
    small, large = grids[0], grids[-1]
    slot = (small * len(readings.times))[readings.sensor_index] + readings.time_index
    shape = small.max() + 1, len(readings.times)
    counts, sums = (
        np.bincount(slot, each, np.prod(shape)).reshape(shape) for each in (None, readings.values)
    )
    sizes, means = np.bincount(small), np.ma.masked_array(sums, counts == 0) / counts
    # Even frames times odd ones, so that the noise has no power.
    even, odd = (
        (each.anom(axis=1).anom(axis=0) * sizes[:, None]).filled(0)
        for each in (means[:, :-1:2], means[:, 1::2])
    )
    merge = sp.csr_array((np.ones(len(small)), (large, small))).sign()
    power = merge @ (np.vecdot(even, odd) / sizes)
    lost = power - np.vecdot(merge @ even, merge @ odd) / (merge @ sizes)
    # One blank pixel costs a bin its whole mean, so where there are many the bins stay small.
    gappy = (merge @ (counts < sizes[:, None]) > 0).mean(axis=1) > LOST_POWER
    lost[gappy] = np.inf
    order, merged = np.argsort(lost), np.zeros(len(lost), bool)
    merged[order] = np.cumsum(lost[order]) < LOST_POWER * power.sum()
    merged &= power.sum() > 0
    return np.unique(np.where(merged[large], len(sizes) + large, small), return_inverse=True)[1]


def _grids(points: Array) -> Iterator[Indices]:
    """The bin of each point, on ever coarser square grids that leave a fair number in use."""
    corner, extent = points.min(axis=0), np.ptp(points, axis=0)
    across, found = MOST_SENSORS, False
    while True:
        cell = np.floor((points - corner) / extent.max() * (across - 1e-6)).astype(np.int64)
        used, home = np.unique(cell @ across ** np.arange(len(extent)), return_inverse=True)
        if found and len(used) < FEWEST_BINS:
            return
        if found := len(used) <= MOST_SENSORS:
            yield home
        across //= 2
