"""Draws the fields of one space, and leaves matplotlib unimported until then."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array
from fempde.report.labels import titled
from fempde.report.layout import Layout
from fempde.report.views import View, view

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DIRECTION = (
    "The least favourable direction{}: the change in f that best imitates a rise in D. "
    "Knowing f where this is large would help most."
)


@dataclass(frozen=True, eq=False)
class Drawing:
    layout: Layout
    length: str = ""  # the unit

    @cached_property
    def view(self) -> View:
        found = view(self.layout.mesh, self.layout.detail)
        if found.axes is None:
            return found
        return replace(
            found, axes=(titled(found.axes[0], self.length), titled(found.axes[1], self.length))
        )

    @property
    def on_line(self) -> bool:
        return self.layout.mesh.points.shape[1] == 1

    @property
    def manner(self) -> str:
        """How the domain is shown, to end a caption."""
        mesh = self.layout.mesh
        if mesh.points.shape[1] < 3 or mesh.dimension == 1:
            return ""
        return ", in four slices" if mesh.dimension == 3 else ", from two opposite sides"

    def values(self, fields: Array) -> Array:
        return self.layout.evaluate(fields, self.view.pieces)

    def field(self, ax: Axes | None, dofs: Array, label: str, **options: Any) -> Figure:
        from fempde.report import plot_fields

        return plot_fields.field(ax, self.view, self.values(dofs), label, **options)

    def direction(self, ax: Axes | None, dofs: Array) -> Figure:
        """`dofs` are those of df/dtheta, which is half of what is drawn."""
        from fempde.report.canvas import SIGNED

        dofs, label = (
            2 * dofs,
            titled("df/dD", self.length and f"1/{self.length}²"),
        )
        # Where u is near the ambient level f does nothing, and the direction may spike.
        sizes = np.abs(dofs)
        reach = min(sizes.max(), 2 * np.quantile(sizes, 0.9)) or sizes.max()
        span = np.array([-reach, reach])
        return self.field(ax, dofs, label, colours=SIGNED, span=span)
