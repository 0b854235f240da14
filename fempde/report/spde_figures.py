"""Figures of stochastic paths, and of what is estimated from them."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fempde.arrays import Array
from fempde.report import canvas
from fempde.report.plot_fields import colour_bar

type Band = tuple[Array, Array]

_MOST_POINTS = 1500


def space_time(
    ax: Axes | None, times: Array, positions: Array, values: Array, label: str
) -> Figure:
    """`values` by (time, position), both equally spaced or nearly so."""
    ax = canvas.panel(ax, "t", "x", box=canvas.BESIDE_BAR)
    scale = colour_bar(
        ax, values, label, canvas.SIGNED if values.min() < -values.max() / 3 else "viridis"
    )
    even = np.linspace(positions[0], positions[-1], min(len(positions), _MOST_POINTS))
    image = np.array([np.interp(even, positions, row) for row in values[_stride(times)]]).T
    extent = (times[0] if len(times) > 1 else 0, times[-1], even[0], even[-1])
    ax.imshow(scale.to_rgba(image), aspect="auto", origin="lower", extent=extent)
    return canvas.finish(ax)


def series(ax: Axes | None, dt: float, values: Array) -> Figure:
    """The measurements of the first few locations."""
    ax = canvas.panel(ax, "t", "local measurement")
    times = dt * np.arange(len(values))
    for index, (column, colour) in enumerate(zip(values.T[:2], canvas.COLOURS)):
        some = _stride(times)
        ax.plot(times[some], column[some], lw=0.6, color=colour, label=f"location {index + 1}")
    return canvas.finish(ax)


def intervals(
    ax: Axes | None, estimates: Mapping[str, tuple[float, float, float]], truth: float | None
) -> Figure:
    """For each name, a value and the ends of its interval."""
    ax = canvas.panel(ax, "estimator", "D")
    values, lows, highs = np.array(list(estimates.values())).T
    places = np.arange(len(values))
    ax.vlines(places, lows, highs, color=canvas.BLUE, lw=1.6, label="95%")
    ax.plot(places, values, "o", ms=5, color=canvas.BLUE)
    ax.set_xticks(places, list(estimates))
    ax.set_xlim(-0.6, len(places) - 0.4)
    if truth is not None:
        ax.axhline(truth, label="truth", **canvas.TRUTH)
    return canvas.finish(ax)


def spectrum(ax: Axes | None, frequencies: Array, power: Array, fitted: Array) -> Figure:
    ax = canvas.panel(ax, "angular frequency in time", "power", log="xy")
    ax.plot(frequencies, power, ".", ms=2.5, color=canvas.BLUE, label="measurements")
    ax.plot(frequencies, fitted, lw=1.2, color=canvas.INK, label="fitted")
    return canvas.finish(ax)


def banded(
    ax: Axes | None,
    labels: tuple[str, str],
    x: Array,
    mean: Array,
    bands: Mapping[str, Band],
    truth: Array | None = None,
    marks: tuple[Array, Array] | None = None,
    name: str = "estimate",
) -> Figure:
    """A curve within bands, which go from the widest to the narrowest."""
    ax = canvas.panel(ax, *labels)
    for (label, band), alpha in zip(bands.items(), (0.16, 0.3)[-len(bands) :]):
        ax.fill_between(x, *band, color=canvas.BLUE, alpha=alpha, lw=0, label=label)
    ax.plot(x, mean, color=canvas.BLUE, lw=1.4, label=name)
    if marks is not None:
        ax.plot(*marks, "o", ms=2.5, color=canvas.INK, label="locations")
    if truth is not None:
        ax.plot(x, truth, label="truth", **canvas.TRUTH)
    return canvas.finish(ax)


def by_location(ax: Axes | None, values: Array, band: Band, truth: Array | None) -> Figure:
    ax = canvas.panel(ax, "location", "D")
    places = np.arange(1, len(values) + 1)
    ax.vlines(places, *band, color=canvas.BLUE, lw=1.2, label="95%")
    ax.plot(places, values, "o", ms=3, color=canvas.BLUE)
    if truth is not None:
        ax.plot(places, truth, "x", ms=4, color=canvas.ORANGE, label="truth")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return canvas.finish(ax)


def standardised(ax: Axes | None, errors: Mapping[str, Array]) -> Figure:
    """Errors over their own standard errors, against the normal law that they should follow."""
    ax = canvas.panel(ax, "(estimate - truth) / standard error", "density")
    edges, z = np.linspace(-4, 4, 21), np.linspace(-4, 4, 161)
    for (name, values), colour in zip(errors.items(), canvas.COLOURS):
        heights = np.histogram(values, edges)[0] / (len(values) * (edges[1] - edges[0]))
        ax.stairs(heights, edges, color=colour, lw=1.2, label=name)
    ax.plot(z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), "--", lw=1, c=canvas.INK, label="normal")
    return canvas.finish(ax)


def _stride(values: Array) -> slice:
    return slice(None, None, len(values) // _MOST_POINTS + 1)
