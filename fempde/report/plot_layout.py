"""Layouts of sensors, over what each possible place sees of an unknown."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fempde.arrays import Array
from fempde.report import canvas
from fempde.report.plot_fields import colour_bar, stage

_MARKS: tuple[dict[str, Any], ...] = (
    {"marker": "o", "ms": 5.5, "mfc": canvas.ORANGE, "mec": "white", "mew": 0.7, "zorder": 4},
    {"marker": "x", "ms": 5, "color": canvas.INK, "mew": 1.1, "zorder": 3},
)


def layouts(
    ax: Axes | None,
    sensors: Mapping[str, Array],
    candidates: Array,
    sensitivity: Array,
    target: str,
    axes: list[int],
) -> Figure:
    """`sensors` has two layouts by their labels. `axes` are the coordinates that are shown."""
    label = canvas.literal(f"sensitivity to {target}")
    if candidates.shape[1] == 1:
        ax = canvas.panel(ax, "x", label)
        ax.plot(candidates[:, 0], sensitivity, ".", ms=2, color=canvas.BLUE)
        shown = [
            (x[:, 0], np.interp(x[:, 0], *(candidates[:, 0], sensitivity)))
            for x in sensors.values()
        ]
    else:
        ax = stage(ax, candidates[:, axes], ("xyz"[axes[0]], "xyz"[axes[1]]), box=canvas.BESIDE_BAR)
        order = np.argsort(sensitivity)  # along the line of sight, the greatest is on top
        tints = colour_bar(ax, np.array([0, 1.0]), label, "Blues").to_rgba(sensitivity[order])
        size = min(2.9e4 / len(np.unique(candidates[:, axes], axis=0)), 150)
        x, y = candidates[order][:, axes].T
        ax.scatter(x, y, size, tints, marker="s", linewidths=0)
        shown = [tuple(each[:, axes].T) for each in sensors.values()]
    for name, places, marks in zip(sensors, shown, _MARKS):
        ax.plot(*places, ls="", label=name, clip_on=False, **marks)
    return canvas.finish(ax)
