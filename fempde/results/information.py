"""The information about theta, and what a design will give."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fempde.report.digits import shown
from fempde.report.layout import Layout
from fempde.report.report import Section, Table
from fempde.results.base import Plot, Result, both_names
from fempde.results.drawing import DIRECTION, Drawing
from fempde.results.netcdf import Group, layout_group, write_groups
from fempde.results.paraview import write_fields

if TYPE_CHECKING:
    from dolfinx import fem
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FUNCTIONS = ("absorption", "least_favourable_direction")


@dataclass(frozen=True, eq=False, kw_only=True)
class InformationResult(Result):
    command, title = "information", "Information about the diffusivity"

    theta: float
    ordinary: float  # of the white-noise model, per unit n
    efficient: float
    identifiable: bool
    solution_norm: float  # |u|^2 over space and time
    predicted_sd: float | None  # of theta under the design; None without one
    predicted_sd_known_absorption: float | None
    by_modes: tuple[tuple[int, float], ...]  # the efficient information as gamma gets more modes
    unknowns: int
    absorption: fem.Function  # whole on this rank, as is the next
    least_favourable_direction: fem.Function  # of f itself, so free of the link

    @property
    def lost(self) -> float:
        """The share of the information that not knowing f costs."""
        return 1 - self.efficient / self.ordinary if self.ordinary else 1.0

    def plot_information(self, ax: Axes | None = None) -> Figure:
        """The information with f known, and with f unknown."""
        from fempde.report.plot_estimates import bars

        sizes = {"ordinary, f known": self.ordinary, "efficient, f unknown": self.efficient}
        return bars(ax, sizes, "information about θ per unit n")

    def plot_convergence(self, ax: Axes | None = None) -> Figure:
        """The efficient information as f is given more freedom."""
        from fempde.report.plot_curves import Curve, curves

        modes, values = zip(*self.by_modes)
        log = "xy" if min(values) > 0 and max(values) > 10 * min(values) else "x"
        labels = "modes of f", "efficient information"
        return curves(ax, modes, [Curve("", values)], labels, log=log)

    def plot_absorption(self, ax: Axes | None = None) -> Figure:
        return self._drawing.field(ax, self.absorption.x.array, "absorption f")

    def plot_direction(self, ax: Axes | None = None) -> Figure:
        """The least favourable direction."""
        return self._drawing.direction(ax, self.least_favourable_direction.x.array)

    @cached_property
    def _drawing(self) -> Drawing:
        return Drawing(Layout.of_function(self.least_favourable_direction))

    @property
    def headline(self) -> str:
        if not self.identifiable:
            return "This experiment cannot tell the diffusivity from the absorption f."
        cost = f"not knowing f costs {self.lost:.1%} of the information."
        if self.predicted_sd is None:
            return f"The diffusivity can be told from the absorption f, and {cost}"
        sd, share = self.predicted_sd, shown(100 * self.predicted_sd / self.theta, 2)
        return (
            f"This design will give D with an sd of {shown(sd / 2, 2)}, or {share}% "
            f"(theta = 2D: {shown(sd, 2)}); {cost}"
        )

    def _numbers(self) -> dict[str, Any]:
        others = {each.name for each in fields(Result)} | set(FUNCTIONS)
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in others}

    def _facts(self) -> dict[str, Any]:
        return self._numbers() | {"D": self.theta / 2, "lost": self.lost}

    def _overview(self) -> dict[str, str]:
        lines = both_names(self.theta) | {
            "ordinary information": shown(self.ordinary, 5),
            "efficient information": shown(self.efficient, 5),
        }
        if self.predicted_sd is not None:
            known = shown(self.predicted_sd_known_absorption)
            lines["sd of theta"] = f"{shown(self.predicted_sd)} ({known} if f were known)"
        return lines

    def _plots(self) -> list[Plot]:
        plots: list[Plot] = [self.plot_information, self.plot_absorption, self.plot_direction]
        return plots + [self.plot_convergence] * (len(self.by_modes) > 1)

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        amounts = {
            "What the readings can say of θ, before and after f has explained all that it can.": (
                figures["information"]
            )
        }
        if "convergence" in figures:
            amounts["The information falls as f gets more freedom."] = figures["convergence"]
        table = [
            ("Identifiable", self.identifiable),
            ("Share lost to not knowing f", f"{self.lost:.1%}"),
            ("Squared norm of u", self.solution_norm),
            ("Unknowns", self.unknowns),
        ]
        manner = self._drawing.manner
        maps = {
            f"The absorption at which the information is worked out{manner}.": figures[
                "absorption"
            ],
            DIRECTION.format(manner): figures["direction"],
        }
        text = (
            "Under white noise of precision n, the sd of θ tends to 1/√(n i), where i is the "
            "efficient information. The sd of D is half of that."
        )
        return [
            Section("Information", text, amounts, [Table(table)]),
            Section("How the absorption can imitate the diffusivity", figures=maps),
        ]

    def _write(self, folder: Path) -> None:
        layout = self._drawing.layout
        arrays = {name: getattr(self, name).x.array for name in FUNCTIONS}
        write_fields(
            folder / "least_favourable_direction.vtu", layout, dict(reversed(arrays.items()))
        )
        stored = Group({name: ("dof", each) for name, each in arrays.items()}, self._numbers())
        write_groups(
            folder / "information.nc", {"information": stored, "mesh": layout_group(layout)}
        )
