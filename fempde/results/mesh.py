"""A description of a mesh."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.domain.mesh import Mesh
from fempde.inputs.messages import counted
from fempde.report.digits import shown
from fempde.results.base import Plot, Result
from fempde.runtime.files import write_bytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class MeshResult(Result):
    command, title, has_report = "mesh", "Mesh", False

    mesh: Mesh
    name: str
    _: KW_ONLY
    seconds: float = 0.0

    def plot_mesh(self, ax: Axes | None = None) -> Figure:
        """The cells, with each named boundary in a colour."""
        from fempde.report import plot_mesh

        return plot_mesh.cells(ax, self.mesh)

    @property
    def headline(self) -> str:
        mesh = self.mesh
        cell = ("interval", "triangle", "tetrahedral cell")[mesh.dimension - 1]
        measure = ("a length", "an area", "a volume")[mesh.dimension - 1]
        cells = counted(len(mesh.cells), f"curved {cell}" if mesh.order > 1 else cell)
        return f"{self.name} has {cells} and {measure} of {shown(mesh.measure, 6)}."

    def _facts(self) -> dict[str, Any]:
        mesh = self.mesh
        return {
            "name": self.name,
            "dimension": mesh.dimension,
            "cells": len(mesh.cells),
            "measure": mesh.measure,
            "vertices": mesh.vertex_count,
            "boundaries": {name: len(facets) for name, facets in mesh.boundaries.items()},
            "regions": {name: len(cells) for name, cells in mesh.regions.items()},
            "order": mesh.order,
            "periodic": mesh.joined is not None,
            "bounds": mesh.bounds,
        }

    def _overview(self) -> dict[str, str]:
        mesh = self.mesh
        parts = mesh.distinct_boundaries
        named = [f"{name}: {counted(len(each), 'facet')}" for name, each in parts.items()]
        covered = np.unique(np.vstack([mesh.exterior[:0], *parts.values()]), axis=0)
        if others := len(mesh.exterior) - len(covered):
            named.append(f"{counted(others, 'facet')} without a name")
        regions = [
            f"{name}: {counted(len(each), 'cell')}" for name, each in mesh.distinct_regions.items()
        ]
        return {
            "dimension": f"{mesh.dimension}{'' if mesh.joined is None else ', periodic'}",
            "vertices": shown(mesh.vertex_count),
            "extent": " x ".join(f"[{low:.6g}, {high:.6g}]" for low, high in mesh.bounds),
            "boundaries": "; ".join(named) or "none",
            "regions": "; ".join(regions) or "none",
        }

    def _plots(self) -> list[Plot]:
        return [self.plot_mesh]

    def _write(self, folder: Path) -> None:
        from fempde.report.canvas import png

        write_bytes(folder / "mesh.png", png(self.plot_mesh()))
