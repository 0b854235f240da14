"""Means over blocks of time, for logs that are read far more often than the sample can change.

The equation does not change in time, so a running mean of a solution is a solution too, for the
running mean of its boundary values. Where those are inferred, the blocks' means need no new model.
"""

from dataclasses import replace

import numpy as np

from fempde.arrays import Array, Indices
from fempde.inputs.observations import Observations
from fempde.model.series import panels, typical_gap
from fempde.pde.equation import Equation

MOST_FRAMES = 20_000
LOUD = 10.0  # times the noise's power
BLOCKS_PER_PERIOD = 4  # of the fastest wave that passes from one sensor to the next


def decimated(readings: Observations, equation: Equation) -> Observations:
    """The blocks' `sd` is relative to that of one reading where the readings state none."""
    counts, sensor = np.bincount(readings.sensor_index), readings.sensor_index
    if counts.min() <= MOST_FRAMES or readings.sensors.shape[1] > 1 or readings.camera:
        return readings
    if not equation.of_kind("inferred") or any(each.varies_in_time for each in equation.fields):
        return readings
    times = readings.times[readings.time_index]
    steps = (times - readings.times[0]) / typical_gap(panels(readings, 0))
    phases = (steps - np.rint(steps))[np.cumsum(counts) - counts]  # sensors may be read in turn
    steps = np.rint(steps - phases[sensor]).astype(np.int64)
    series = zip(*(np.split(each, np.cumsum(counts)[:-1]) for each in (steps, readings.values)))
    width = -(-int(counts.max()) // MOST_FRAMES)
    highest = np.array([_highest_frequency(at, values, width) for at, values in series])
    passed = np.minimum(highest[1:], highest[:-1]).max() if len(highest) > 1 else highest[0]
    if (width := min(width, int(1 / (BLOCKS_PER_PERIOD * passed)))) < 2:
        return readings

    keys = sensor * (steps.max() // width + 1) + steps // width
    _, firsts, block, sizes = np.unique(keys, True, True, True)
    whole = sizes == width  # with a gap, a block's mean would be another running mean
    if (np.bincount(sensor[firsts], sizes * whole) < counts / 2).any():
        return readings
    sd = (readings.noise or 1.0) if readings.sd is None else readings.sd
    middles, values, variances = (
        np.bincount(block, each)[whole] / width
        for each in (times, readings.values, sd**2 + 0 * times)
    )
    middles, frame = np.unique(middles, return_inverse=True)
    note = f"Each sensor was averaged over {width} readings at a time, since nothing faster passes "
    note += "between the sensors."
    if (lost := 1 - width * whole.sum() / len(readings)) > 1e-3:
        note += f" {lost:.1%} of the readings were beside gaps, and were left out."
    return replace(
        readings,
        times=middles,
        sensor_index=sensor[firsts[whole]],
        time_index=frame.astype(np.int32),
        values=values,
        sd=np.sqrt(variances / width),
        noise=None,
        notes=(*readings.notes, note),
    )


def _highest_frequency(steps: Indices, values: Array, width: int) -> float:
    """In cycles a step, at which a series stands well above its noise."""
    from scipy.signal import welch

    even = np.interp(np.unique(np.r_[steps, steps + 1]), steps, values)  # fills the short gaps
    cycles, power = welch(even, window="blackmanharris", nperseg=64 * width, detrend="linear")
    return float(cycles[power > LOUD * np.median(power[cycles > 0.25])].max(initial=cycles[1]))
