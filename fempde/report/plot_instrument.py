"""Figures of the errors that a fit has found in its sensors and its camera."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fempde.arrays import Array
from fempde.inputs.observations import Observations
from fempde.report import canvas
from fempde.report.labels import Labels, titled
from fempde.report.plot_readings import dots, over_sensors, over_time

_MOST_WITH_BARS = 40


def sensor_errors(
    ax: Axes | None, readings: Observations, mean: Array, sd: Array | None, label: str
) -> Figure:
    """`mean` and `sd` are by sensor, or by (sensor, axis). Many sensors in a plane make a map."""
    sensors = readings.sensors
    mean = mean.reshape(len(sensors), -1)
    on_line = np.count_nonzero(np.ptp(sensors, axis=0)) < 2
    if not on_line and len(sensors) > _MOST_WITH_BARS:
        values = mean[:, 0] if mean.shape[1] == 1 else np.linalg.norm(mean, axis=1)
        return over_sensors(ax, readings, values, label)
    axis = int(np.ptp(sensors, axis=0).argmax())
    name = titled("xyz"[axis], Labels.of(readings).length) if on_line else "sensor, in order of x"
    places = sensors[:, axis] if on_line else np.arange(1.0, len(sensors) + 1)
    ax = canvas.panel(ax, name, label)
    ax.axhline(0, color=canvas.GREY, lw=0.8)
    for k, (own, colour) in enumerate(zip(mean.T, canvas.COLOURS)):
        x = places + k * np.ptp(places) / 150
        along = f"along {'xyz'[k]}" if mean.shape[1] > 1 else None
        ax.plot(x, own, label=along, **dots(len(x), colour))[0].set_alpha(1)
        if sd is not None:
            reach = 1.96 * sd.reshape(mean.shape)[:, k]
            ax.vlines(x, own - reach, own + reach, color=colour, lw=1.2)
    return canvas.finish(ax)


def frame_gains(ax: Axes | None, readings: Observations, gains: Array) -> Figure:
    ax, times = over_time(ax, readings, "gain of the frame")
    ax.plot(times, gains, ".-", ms=3, lw=0.8, color=canvas.BLUE)
    return canvas.finish(ax)
