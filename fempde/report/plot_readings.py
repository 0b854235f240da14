"""Figures of readings against a model. None draws more points than the eye can use."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fempde.arrays import Array, Indices
from fempde.inputs.observations import Observations
from fempde.report import canvas
from fempde.report.digits import shown
from fempde.report.plot_fields import colour_bar, stage

_MOST_POINTS = 2000
_RESIDUAL = "residual / noise sd"


def against_fit(ax: Axes | None, readings: Observations, fitted: Array) -> Figure:
    """A few sensors over time; a few profiles along a line; or each reading against its fit."""
    on_line = readings.sensors.shape[1] == 1 and len(readings.sensors) > len(readings.times)
    if on_line and len(readings) >= 4 * len(readings.times):
        name, places, index, series = "x", readings.sensors[:, 0], *_indices(readings)
    elif len(readings) >= 3 * len(readings.sensors):
        name, places, index, series = "t", readings.times, *_indices(readings)[::-1]
    else:
        ax = canvas.panel(ax, "fitted u", "measured u")
        some = _some(len(readings))
        ax.plot(fitted[some], readings.values[some], label="readings", **_dots(len(some)))
        ax.plot(*[[fitted.min(), fitted.max()]] * 2, color=canvas.INK, lw=1, label="equal")
        return canvas.finish(ax)

    ax = canvas.panel(ax, name, "u", box=(*canvas.BOX[:3], 0.715))
    # Series from the lowest to the highest, so that they cover the range and seldom overlap.
    counts = np.bincount(series)
    full = np.flatnonzero(counts >= counts[counts > 0].mean() / 2)
    ranked = full[np.argsort(np.bincount(series, fitted)[full] / counts[full])]
    columns = 2 if readings.sensors.shape[1] == 3 else 3  # of the legend, which has two rows
    chosen = ranked[
        np.linspace(0, len(ranked) - 1, min(len(ranked), 2 * columns)).round().astype(int)
    ]
    # White noise has a huge sd at its first times, which would squash the rest of the picture.
    vague = np.zeros(len(readings), bool)
    if readings.n and readings.sd is not None:
        vague = readings.sd > 2 * np.median(readings.sd)
    for one, colour in zip(chosen, cycle(canvas.COLOURS)):
        rows = np.flatnonzero(series == one)
        rows = rows[:: -(-len(rows) * len(chosen) // _MOST_POINTS)]
        x, dots = places[index[rows]], _dots(8 * len(rows), colour)
        label = f"t = {shown(readings.times[one])}" if name == "x" else _name(readings, one)
        ax.plot(x, np.where(vague[rows], np.nan, readings.values[rows]), **dots)
        ax.plot(x, fitted[rows], color=colour, lw=1.1, zorder=3, label=f" {label}")
    return canvas.finish(ax, columns=columns)


def _name(readings: Observations, sensor: int) -> str:
    if readings.sensor_names:
        return canvas.clipped(readings.sensor_names[sensor], 14)
    place = readings.sensors[sensor]
    if len(place) == 1:
        return f"x = {shown(place[0])}"
    return canvas.clipped(f"({', '.join(shown(each, 2) for each in place)})", 9 * len(place))


def residuals_in_time(ax: Axes | None, readings: Observations, residuals: Array) -> Figure:
    """`residuals` are in units of the noise."""
    ax = canvas.panel(ax, "t", _RESIDUAL)
    some = _some(len(readings))
    ax.axhline(0, color=canvas.GREY, lw=0.8)
    ax.plot(readings.times[readings.time_index[some]], residuals[some], **_dots(len(some)))
    count = min(len(readings.times), 25, len(readings) // 8)
    if count > 1:
        bins = (np.arange(len(readings.times)) * count // len(readings.times))[readings.time_index]
        times, means = (
            np.bincount(bins, each) / np.bincount(bins)
            for each in (readings.times[readings.time_index], residuals)
        )
        ax.plot(times, means, color=canvas.ORANGE, label="running mean")
    return canvas.finish(ax)


def residuals_in_space(ax: Axes | None, readings: Observations, residuals: Array) -> Figure:
    """Each sensor's mean residual over its standard error, were the residuals independent."""
    counts = np.bincount(readings.sensor_index, minlength=len(readings.sensors))
    scores = np.bincount(readings.sensor_index, residuals, len(counts)) / np.sqrt(counts.clip(1))
    some, label = _some(len(scores), 2 * _MOST_POINTS + 100), "mean residual / its sd"
    places, scores = readings.sensors[some], scores[some]
    axes = np.sort(np.argsort(-np.ptp(places, axis=0) * [1.2, 1.1, 1][: places.shape[1]])[:2])
    if len(axes) == 1:
        ax = canvas.panel(ax, "x", label)
        ax.axhspan(-2, 2, color=canvas.PALE, alpha=0.5, lw=0, label="95% of independent noise")
        ax.plot(places[:, 0], scores, **_dots(len(some)))
        return canvas.finish(ax)
    # Sensors that the picture puts in one place are pooled, so that none hides another.
    flat, spot = np.unique(places[:, axes], axis=0, return_inverse=True)
    scores = np.bincount(spot, scores) / np.sqrt(np.bincount(spot))
    ax = stage(ax, flat, ("xyz"[axes[0]], "xyz"[axes[1]]), box=canvas.BESIDE_BAR, margin=0.06)
    scale = colour_bar(ax, np.r_[scores, 3], label, canvas.SIGNED)
    size = float(np.clip(14_000 / len(flat), 5, 45))
    outline = 0.4 if len(flat) < 600 else 0
    ax.scatter(flat[:, 0], flat[:, 1], s=size, c=scale.to_rgba(scores), ec=canvas.GREY, lw=outline)
    return canvas.finish(ax)


def _indices(readings: Observations) -> tuple[Indices, Indices]:
    return readings.sensor_index, readings.time_index


def _some(count: int, most: int = _MOST_POINTS) -> Indices:
    # At random, because a stride could fall in step with the times or the pixels of a row.
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _dots(count: int, colour: str = canvas.BLUE) -> dict[str, Any]:
    size = float(np.clip(70 / np.sqrt(count), 2, 5))
    return {"ls": "", "marker": "o", "ms": size, "mew": 0, "alpha": 0.55, "color": colour}
