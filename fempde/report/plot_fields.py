"""Figures of fields on their geometry."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, TriMesh
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation

from fempde.arrays import Array
from fempde.report import canvas
from fempde.report.views import View, camera

MOST_MARKED = 150  # more sensors than this would hide the field


def field(
    ax: Axes | None,
    view: View,
    values: Array,
    label: str,
    *,
    colours: str = "viridis",
    span: Array | None = None,
    sensors: Array | None = None,
) -> Figure:
    """`values` belong to the view's points. The colours cover `span`, by default the values."""
    if view.flat.shape[1] == 1:
        return profile(ax, view, values, label, sensors=sensors)
    ax = stage(ax, view.flat, view.axes, box=canvas.BESIDE_BAR)
    if view.axes is None:
        compasses(ax, view.pieces.simplices.shape[1] - 1)
    span = values if span is None else span
    beyond = colours == canvas.SIGNED and np.abs(values).max() > 1.05 * np.abs(span).max()
    scale = colour_bar(ax, span, label, colours, arrows=bool(beyond))
    simplices = view.pieces.simplices
    if simplices.shape[1] == 2:
        tints = scale.to_rgba(values[simplices].mean(axis=1))
        lines = LineCollection(list(view.flat[simplices]), colors=tints, lw=4, capstyle="round")
        ax.add_collection(lines, autolim=False)
    else:
        tints = scale.to_rgba(values)
        if view.light is not None:
            tints[:, :3] *= 0.72 + 0.28 * view.light[:, None]
        # A triangle takes the colours of its corners, so none is a Python object of its own.
        triangles = Triangulation(view.flat[:, 0], view.flat[:, 1], simplices)
        ax.add_collection(TriMesh(triangles, facecolors=tints, rasterized=True), autolim=False)
    for x, y, text in view.captions:
        ax.annotate(text, (x, y), (0, 2), textcoords="offset points", ha="center", **canvas.SMALL)
    for axis, ticks in zip((ax.xaxis, ax.yaxis), view.ticks):
        axis.set_ticks(list(ticks), list(ticks.values()))
    if sensors is not None and len(sensors) <= MOST_MARKED and view.pieces.points.shape[1] == 2:
        ax.plot(*sensors.T[:2], "o", ms=3, mfc="white", mec=canvas.INK, mew=0.5, label="sensors")
    return canvas.finish(ax)


def profile(
    ax: Axes | None,
    view: View,
    values: Array,
    label: str,
    *,
    band: Array | None = None,
    truth: Array | None = None,
    sensors: Array | None = None,
) -> Figure:
    """A field on a line, with the two edges of its `band`."""
    ax = canvas.panel(ax, view.axes[0] if view.axes else "x", label)
    ends = view.pieces.simplices
    ends = np.take_along_axis(ends, np.argsort(view.flat[ends, 0]), axis=1)
    ends = ends[np.argsort(view.flat[ends[:, 0], 0])]
    gaps = 2 * np.flatnonzero(ends[1:, 0] != ends[:-1, 1]) + 2

    def along(each: Array) -> Array:
        return np.insert(each[..., ends.ravel()], gaps, np.nan, axis=-1)

    x = along(view.flat[:, 0])
    ax.plot(x, along(values), color=canvas.BLUE, label=None if band is None else "mean")
    if band is not None:
        ax.fill_between(x, *along(band), color=canvas.PALE, lw=0, label="95% band")
    if truth is not None:
        ax.plot(x, along(truth), label="truth", **canvas.TRUTH)
    if sensors is not None and len(sensors) <= MOST_MARKED:
        rug: dict[str, Any] = {"marker": "|", "ls": "", "color": canvas.INK, "label": "sensors"}
        ax.plot(
            sensors[:, 0], np.full(len(sensors), 0.02), transform=ax.get_xaxis_transform(), **rug
        )
    ax.margins(x=0.01)
    return canvas.finish(ax)


def stage(
    ax: Axes | None,
    flat: Array,
    names: tuple[str, str] | None,
    *,
    margin: float = 0.025,
    **options: Any,
) -> Axes:
    """Axes that hold the points, to scale unless that would leave a sliver."""
    if names is None:
        left, bottom, width, height = options.get("box", canvas.BOX)
        options["box"] = (0.02, bottom, left + width - 0.02, height)
    ax = canvas.panel(ax, *(names or ("", "")), **options)
    low, high = flat.min(axis=0), flat.max(axis=0)
    size = np.where(high > low, high - low, (high - low).max() or 1)
    xlim, ylim = zip(low - margin * size, high + margin * size)
    ax.set(xlim=xlim, ylim=ylim)
    if size.max() < 5 * size.min() or names is None:
        ax.set_aspect("equal")
    if names is None:
        ax.set_axis_off()
    return ax


def compasses(ax: Axes, sides: int) -> None:
    """The directions of x, y and z, under each side of an oblique view."""
    for side in range(sides):
        _compass(ax, ((side + 0.5) / sides, 0), behind=side == 1)


def _compass(ax: Axes, place: tuple[float, float], *, behind: bool) -> None:
    inches = canvas.inches_from(ax, *place)
    centre = np.array([0, -0.27])
    for name, direction in zip("xyz", camera(behind)[:, :2]):
        arm = np.column_stack([centre, centre + 0.14 * direction])
        ax.plot(*arm, color=canvas.GREY, lw=1, transform=inches, clip_on=False)
        tip = centre + (0.14 + 0.07 / np.linalg.norm(direction)) * direction
        ax.text(tip[0], tip[1], name, ha="center", va="center", transform=inches, **canvas.SMALL)


def colour_bar(
    ax: Axes,
    span: Array,
    label: str,
    colours: str,
    *,
    arrows: bool = False,
    box: tuple[float, float, float, float] = canvas.BAR,
) -> ScalarMappable:
    """A bar beside `ax`. Colours for signed values are centred on zero.

    `arrows` at its ends say that some values lie beyond them.
    """
    low, high = float(np.min(span)), float(np.max(span))
    if colours == canvas.SIGNED:
        low, high = -max(-low, high), max(-low, high)
    if high - low <= 1e-9 * abs(high):  # a constant, whose rounding errors are no pattern
        low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
    scale = ScalarMappable(Normalize(low, high), colormaps[colours])
    extend = "both" if arrows else "neither"
    if isinstance(ax.figure, canvas.Panel):
        bar = ax.figure.colorbar(scale, ax.figure.add_axes(box), extend=extend)
        bar.ax.yaxis.set_label_coords(0.67, 0, canvas.inches_from(bar.ax, 0, 0.5))
        bar.ax.set_title("", y=1)
        bar.ax.spines[:].set_visible(False)
        canvas.quiet_ticks(bar.ax)
        bar.ax.yaxis.set_offset_position("left")
    else:
        bar = ax.figure.colorbar(scale, ax=ax, extend=extend)
    bar.set_ticks(canvas.few_ticks())
    bar.ax.yaxis.set_label_text(canvas.literal(label), fontsize=canvas.FONT, color=canvas.INK)
    return scale
