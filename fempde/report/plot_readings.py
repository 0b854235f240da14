"""Figures of readings against a model. None draws more points than the eye can use."""

from datetime import datetime
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from fempde.arrays import Array, Indices
from fempde.inputs.observations import Observations
from fempde.report import canvas
from fempde.report.digits import shown
from fempde.report.labels import Labels, titled, with_unit
from fempde.report.plot_fields import colour_bar, stage

_MOST_POINTS = 2000
_RESIDUAL = "residual / noise sd"


def over_time(
    ax: Axes | None, readings: Observations, label: str, **options: Any
) -> tuple[Axes, Array]:
    """Axes with time along them, as dates if the readings have any, and each time's place there."""
    if readings.epoch is None:
        name = titled("t", Labels.of(readings).time)
        return canvas.panel(ax, name, label, **options), readings.times
    epoch = datetime.fromisoformat(readings.epoch)
    days = date2num(epoch.replace(tzinfo=None)) + readings.times / 86_400
    ax = canvas.panel(
        ax, titled("date" if np.ptp(days) > 2 else "time", epoch.tzname() or ""), label, **options
    )
    ticks = AutoDateLocator(minticks=3, maxticks=7)
    ax.xaxis.set_major_locator(ticks)
    # The corner has the rest of the date.
    corner = ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"]
    short = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"]
    zeros = ["%Y", "%b", "%d %b", "%d %b", "%H:%M", "%H:%M"]
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks, None, short, corner, zeros))
    return ax, days


def against_fit(ax: Axes | None, readings: Observations, fitted: Array) -> Figure:
    """A few sensors over time; a few profiles along a line; or each reading against its fit."""
    labels = Labels.of(readings)
    u, box = titled(labels.reading, labels.value), (*canvas.BOX[:3], 0.715)
    on_line = readings.sensors.shape[1] == 1 and len(readings.sensors) > len(readings.times)
    if on_line and len(readings) >= 4 * len(readings.times):
        name, places, index, series = "x", readings.sensors[:, 0], *_indices(readings)
        ax = canvas.panel(ax, titled("x", labels.length), u, box=box)
    elif len(readings) >= 3 * len(readings.sensors):
        name, index, series = "t", *_indices(readings)[::-1]
        ax, places = over_time(ax, readings, u, box=box)
    else:
        ax = canvas.panel(ax, f"fitted {u}", f"measured {u}")
        some = _some(len(readings))
        ax.plot(fitted[some], readings.values[some], label="readings", **dots(len(some)))
        ax.plot(*[[fitted.min(), fitted.max()]] * 2, color=canvas.INK, lw=1, label="equal")
        return canvas.finish(ax)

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
        some = rows[:: -(-len(rows) * len(chosen) // _MOST_POINTS)]
        rows = rows[:: -(-len(rows) // _MOST_POINTS)]  # a line needs more, to follow a fast wave
        label = (
            _name(readings, one)
            if name == "t"
            else f"t = {with_unit(shown(readings.times[one]), labels.time)}"
        )
        values = np.where(vague[some], np.nan, readings.values[some])
        ax.plot(places[index[some]], values, **dots(8 * len(some), colour))
        # A line through so many dots would be lost among them in their own colour.
        line = canvas.INK if len(chosen) == 1 and len(some) > 100 else colour
        ax.plot(places[index[rows]], fitted[rows], color=line, lw=1, zorder=3, label=f" {label}")
    return canvas.finish(ax, columns=columns)


def _name(readings: Observations, sensor: int) -> str:
    if readings.sensor_names:
        return canvas.clipped(readings.sensor_names[sensor], 14)
    if readings.regions and (region := readings.regions[sensor]):
        return canvas.clipped(region, 14)
    place = readings.sensors[sensor]
    if len(place) == 1:
        return canvas.clipped(f"x = {with_unit(shown(place[0]), Labels.of(readings).length)}", 14)
    return canvas.clipped(f"({', '.join(shown(each, 2) for each in place)})", 9 * len(place))


def residuals_in_time(ax: Axes | None, readings: Observations, residuals: Array) -> Figure:
    """`residuals` are in units of the noise."""
    ax, places = over_time(ax, readings, _RESIDUAL)
    some = _some(len(readings))
    ax.axhline(0, color=canvas.GREY, lw=0.8)
    ax.plot(places[readings.time_index[some]], residuals[some], **dots(len(some)))
    count = min(len(readings.times), 25, len(readings) // 8)
    if count > 1:
        bins = (np.arange(len(readings.times)) * count // len(readings.times))[readings.time_index]
        times, means = (
            np.bincount(bins, each) / np.bincount(bins)
            for each in (places[readings.time_index], residuals)
        )
        ax.plot(times, means, color=canvas.ORANGE, label="running mean")
    return canvas.finish(ax)


def residuals_in_space(ax: Axes | None, readings: Observations, scores: Array) -> Figure:
    """`scores` are each sensor's mean residual over its standard error."""
    places, label = readings.sensors, "mean residual / its sd"
    if places.shape[1] == 1:
        ax, some = (
            canvas.panel(ax, titled("x", Labels.of(readings).length), label),
            _some(len(scores)),
        )
        ax.axhspan(-2, 2, color=canvas.PALE, alpha=0.5, lw=0, label="95% of independent noise")
        ax.plot(places[some, 0], scores[some], **dots(len(some)))
        return canvas.finish(ax)
    return over_sensors(ax, readings, scores, label, are_scores=True)


def over_sensors(
    ax: Axes | None, readings: Observations, values: Array, label: str, *, are_scores: bool = False
) -> Figure:
    """A map of a signed value for each sensor. Those that it puts in one place are pooled."""
    some = _some(len(values), 2 * _MOST_POINTS + 100)
    places, length = readings.sensors[some], Labels.of(readings).length
    axes = np.sort(np.argsort(-np.ptp(places, axis=0) * [1.2, 1.1, 1][: places.shape[1]])[:2])
    flat, spot = np.unique(places[:, axes], axis=0, return_inverse=True)
    values = np.bincount(spot, values[some]) / np.bincount(spot) ** (0.5 if are_scores else 1)
    names = titled("xyz"[axes[0]], length), titled("xyz"[axes[1]], length)
    ax = stage(ax, flat, names, box=canvas.BESIDE_BAR, margin=0.06)
    scale = colour_bar(ax, np.r_[values, 3 * are_scores], label, canvas.SIGNED)
    size = float(np.clip(14_000 / len(flat), 5, 45))
    outline = 0.4 if len(flat) < 600 else 0
    ax.scatter(flat[:, 0], flat[:, 1], s=size, c=scale.to_rgba(values), ec=canvas.GREY, lw=outline)
    return canvas.finish(ax)


def _indices(readings: Observations) -> tuple[Indices, Indices]:
    return readings.sensor_index, readings.time_index


def _some(count: int, most: int = _MOST_POINTS) -> Indices:
    # At random, because a stride could fall in step with the times or the pixels of a row.
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def dots(count: int, colour: str = canvas.BLUE) -> dict[str, Any]:
    size = float(np.clip(70 / np.sqrt(count), 2, 5))
    return {"ls": "", "marker": "o", "ms": size, "mew": 0, "alpha": 0.55, "color": colour}
