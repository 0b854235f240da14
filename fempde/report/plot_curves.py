"""Figures of a few short series, such as errors against the amount of data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fempde.report import canvas

type Column = Sequence[float | None]


@dataclass(frozen=True)
class Curve:
    """Marked values with error bars, or if `reference` a dashed line to compare them with."""

    label: str
    values: Column
    errors: Column | None = None
    reference: bool = False
    colour: str = canvas.BLUE


def curves(
    ax: Axes | None, x: Column, series: Sequence[Curve], labels: tuple[str, str], *, log: str = ""
) -> Figure:
    """Values that are None are left out, and so are those that a logarithmic axis cannot show."""
    ax = canvas.panel(ax, *labels, log=log)
    places = np.array(x, dtype=float)
    if "x" in log and np.ptp(places) == 0:
        ax.set_xlim(places[0] / 3, places[0] * 3)
    for curve in series:
        values = np.array(curve.values, dtype=float)
        kept = np.isfinite(values) & ((values > 0) | ("y" not in log))
        if not kept.any():
            continue
        if curve.reference and np.ptp(values[kept]) == 0:
            ax.axhline(values[kept][0], ls="--", lw=1.1, color=curve.colour, label=curve.label)
            continue
        style = "--" if curve.reference else "o-"
        ax.plot(places[kept], values[kept], style, lw=1.2, ms=4, c=curve.colour, label=curve.label)
        if curve.errors is not None:
            errors = np.array(curve.errors, dtype=float)
            ax.vlines(places, values - errors, values + errors, color=curve.colour, lw=1.2)
    if "x" in log and len(places) <= 6 and np.diff(np.log10(np.sort(places))).min(initial=1) > 0.25:
        ax.set_xticks(places)
    return canvas.finish(ax)
