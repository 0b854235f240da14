"""The solution at known parameters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fempde.arrays import Array
from fempde.inputs.messages import counted
from fempde.inputs.observations import Points
from fempde.report.digits import shown
from fempde.results.base import Plot, Result
from fempde.results.drawing import Drawing
from fempde.results.frames import Frames
from fempde.results.paraview import write_series
from fempde.results.simulate import stated_facts, stated_lines
from fempde.runtime.files import write_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class SolveResult(Result):
    command, title, has_report = "solve", "Solution", False
    optional_files = ("solution.csv",)

    times: Array
    frames: Frames  # so the result can be shown and saved on rank 0 alone
    table: Points | None = None  # the rows at which u was asked for
    values: Array | None = None  # u at each of those rows
    parameters: Mapping[str, float] = field(default_factory=dict)  # the value of each open number

    def plot_solution(self, ax: Axes | None = None, step: int = -1) -> Figure:
        """u at `times[step]`."""
        label = f"u at t = {shown(self.times[step])}"
        return Drawing(self.frames.layout).field(ax, self.frames[step], label)

    @property
    def headline(self) -> str:
        lows, highs = zip(*((frame.min(), frame.max()) for frame in self.frames))
        return (
            f"Up to t = {shown(self.times.max(), 6)}, u lies between "
            f"{shown(min(lows), 6)} and {shown(max(highs), 6)}."
        )

    def _facts(self) -> dict[str, Any]:
        return {
            **stated_facts(self.parameters),
            "unknowns": self.frames.unknowns,
            "degree": self.frames.layout.element.degree,
            "cells": len(self.frames.layout.mesh.cells),
            "times": self.times,
            "rows": 0 if self.table is None else len(self.table),
        }

    def _overview(self) -> dict[str, str]:
        degree = self.frames.layout.element.degree
        lines = stated_lines(self.parameters) | {
            "mesh": f"{counted(self.frames.unknowns, 'unknown')} of degree {degree}",
            "fields": counted(len(self.times), "time"),
        }
        return lines | ({} if self.table is None else {"table": counted(len(self.table), "row")})

    def _plots(self) -> list[Plot]:
        return [self.plot_solution]

    def _write(self, folder: Path) -> None:
        write_series(folder / "solution.pvd", self.frames.layout, "u", self.times, self.frames)
        if self.table is not None and self.values is not None:
            write_table(folder / "solution.csv", self.table.columns | {"u": self.values})
