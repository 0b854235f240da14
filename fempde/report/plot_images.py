"""Figures of a stack of images against its fit."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fempde.arrays import Array, Indices
from fempde.inputs.observations import Observations
from fempde.report import canvas
from fempde.report.digits import shown
from fempde.report.labels import Labels, titled, with_unit
from fempde.report.plot_fields import colour_bar
from fempde.report.plot_readings import dots, over_time

FRAMES = 5  # side by side
_PIXELS = 220  # across a frame, at most
_GAP = 0.05  # between frames, as a share of their width
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 8.6, 0.35, 1.0, 0.3, 0.4  # in inches


def recovery(ax: Axes | None, readings: Observations, fitted: Array, gains: Array | None) -> Figure:
    """Means over time, of the pixels that change most and of the rest, over the frames' gains."""
    labels, sensor = Labels.of(readings), readings.sensor_index
    gain = 1 if gains is None else gains[readings.time_index]
    data, model = readings.values / gain, fitted / gain
    last = np.cumsum(np.bincount(sensor)) - 1
    change = model[last] - model[np.r_[0, last[:-1] + 1]]
    # A few pixels may be wild, so the greatest change is a high quantile, and has its sign.
    greatest = max(np.quantile(change, [0.005, 0.995]), key=abs)
    spot = (change * greatest >= greatest**2 / 2)[sensor]
    ax, times = over_time(ax, readings, titled(f"mean {labels.reading}", labels.value))
    name = "bleached spot" if greatest > 0 else "fading spot"
    for own, colour, label in ((spot, canvas.BLUE, name), (~spot, canvas.ORANGE, "the rest")):
        frames, frame, counts = np.unique(readings.time_index[own], False, True, True)
        if len(frames):
            ax.plot(
                times[frames],
                np.bincount(frame, data[own]) / counts,
                **dots(4 * len(frames), colour),
            )
            ax.plot(
                times[frames],
                np.bincount(frame, model[own]) / counts,
                color=colour,
                lw=1.2,
                label=label,
            )
    return canvas.finish(ax)


def frames(ax: Axes | None, readings: Observations, fitted: Array, residuals: Array) -> Figure:
    """Rows of data, model and residual, at times that are closest together at the start."""
    labels, (home, extent) = Labels.of(readings), _raster(readings)
    count = min(FRAMES, len(readings.times))
    chosen = np.arange(count) + np.round(
        np.geomspace(1, len(readings.times) - count + 1, count) - 1
    )
    stacks = np.full((3, count, len(readings.sensors) + 1), np.nan)  # the last is for no sensor
    for k, frame in enumerate(chosen):
        own = readings.time_index == frame
        stacks[:, k, readings.sensor_index[own]] = readings.values[own], fitted[own], residuals[own]

    step = extent + _GAP * extent[0]
    whole = step * [count, 3] - _GAP * extent[0]
    inches = whole * min((_WIDTH - _LEFT - _RIGHT) / whole[0], 5.2 / whole[1])
    size = inches + np.array([_LEFT + _RIGHT, _TOP + _BOTTOM])
    (left, bottom), (width, height) = np.array([_LEFT, _BOTTOM]) / size, inches / size
    ax = canvas.panel(ax, "", "", box=(left, bottom, width, height), size=tuple(size))
    x, thick = left + width + 0.12 / size[0], 0.11 / size[0]
    span = np.nanquantile(stacks[:2], [0.002, 0.998])
    upper = x, bottom + 0.36 * height, thick, 0.64 * height
    values = colour_bar(ax, span, titled(labels.reading, labels.value), "viridis", box=upper)
    lower = x, bottom, thick, 0.3 * height
    signed = colour_bar(ax, np.array([3.0]), "noise sd", canvas.SIGNED, box=lower)
    for row, (name, scale) in enumerate(
        [("data", values), ("model", values), ("residual", signed)]
    ):
        y = (2 - row) * step[1]
        for k in range(count):
            tints = scale.to_rgba(stacks[row, k], bytes=True)
            tints[np.isnan(stacks[row, k])] = 238, 242, 246, 255
            place = k * step[0], k * step[0] + extent[0], y, y + extent[1]
            ax.imshow(tints[home], origin="lower", extent=place, interpolation="nearest")
        _note(ax, name, (0, y + extent[1] / 2), (-5, 0), ha="right", va="center", rotation=90)
    for k, frame in enumerate(chosen):
        when = f"t = {with_unit(shown(readings.times[int(frame)]), labels.time)}"
        _note(ax, when, (k * step[0] + extent[0] / 2, whole[1]), (0, 4), ha="center")
    bar = float(f"{extent[0] / 2.5:.0e}")
    ax.plot([0, bar], [-0.08 * whole[1] / inches[1]] * 2, color=canvas.INK, lw=2, **canvas.ON_AXIS)
    _note(ax, with_unit(shown(bar), labels.length), (bar / 2, 0), (0, -10), ha="center", va="top")
    ax.set(xlim=(0, whole[0]), ylim=(0, whole[1]))
    ax.set_axis_off()
    return canvas.finish(ax)


def _note(
    ax: Axes, text: str, at: tuple[float, float], points: tuple[float, float], **style: Any
) -> None:
    ax.annotate(
        canvas.literal(text), at, points, textcoords="offset points", **canvas.SMALL, **style
    )


def _raster(readings: Observations) -> tuple[Indices, Array]:
    """The sensor or bin at each pixel by (row, column), or one past the last, and the size shown.

    Of a volume, that is the middle plane.
    """
    from scipy.spatial import KDTree

    assert readings.camera is not None
    sensors, pixel = readings.sensors, np.array(readings.camera.pixel_size)
    tree = KDTree(sensors / pixel)
    apart = tree.query(tree.data, 2, p=np.inf)[0][:, 1] if len(sensors) > 1 else np.ones(1)
    pitch = np.clip(apart, np.median(apart), 2 * np.median(apart))  # bins come in two sizes
    low, high = (tree.data.T - pitch / 2).min(axis=1), (tree.data.T + pitch / 2).max(axis=1)
    counts = np.clip(np.round(high - low), 1, _PIXELS).astype(int)
    axes = [a + (b - a) * (np.arange(n) + 0.5) / n for a, b, n in zip(low, high, counts)]
    axes[2:] = [each[[len(each) // 2]] for each in axes[2:]]
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(counts[1], counts[0], -1)
    distance, home = tree.query(grid, p=np.inf)
    return np.where(distance < 0.8 * pitch[home], home, len(sensors)), ((high - low) * pixel)[:2]
