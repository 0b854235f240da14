"""The information about D and the named unknowns, and what a design will give."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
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
_OF_EACH = {
    "value": "true value",
    "predicted_sd": "sd",
    "predicted_sd_known_absorption": "with f known",
    "predicted_sd_sensors_learned": "with the sensors' errors learned",
    "efficient": "efficient information",
    "identifiable": "identifiable",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class InformationResult(Result):
    """The information is on theta, or on the first unknown if there is no D.

    `parameters` has each unknown's value, ordinary, efficient, identifiable, lost, predicted_sd,
    predicted_sd_known_absorption and predicted_sd_sensors_learned.
    """

    command, title = "information", "Information about the diffusivity"

    theta: float | None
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
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def lost(self) -> float:
        """The share of the information that not knowing f costs. A design has its own."""
        for own in self.parameters.values():
            return own["lost"]
        return 1 - self.efficient / self.ordinary if self.ordinary else 1.0

    @property
    def _symbol(self) -> str:
        return "θ" if self.theta is not None else next(iter(self.parameters))

    def plot_information(self, ax: Axes | None = None) -> Figure:
        """The information with f known, and with f unknown."""
        from fempde.report.plot_estimates import bars

        sizes = {"ordinary, f known": self.ordinary, "efficient, f unknown": self.efficient}
        return bars(ax, sizes, f"information about {self._symbol} per unit n")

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
        cost = f"not knowing f costs {self.lost:.1%} of the information."
        if self.predicted_sd is not None and self.theta is not None:
            sd, share = self.predicted_sd, shown(100 * self.predicted_sd / self.theta, 2)
            return (
                f"This design will give D with an sd of {shown(sd / 2, 2)}, or {share}% "
                f"(theta = 2D: {shown(sd, 2)}); {cost}"
            )
        name = self._symbol if self.theta is None else "the diffusivity"
        if self.theta is None and (sd := self.parameters[name]["predicted_sd"]):
            return f"This design will give {name} with an sd of {shown(sd, 2)}; {cost}"
        rivals = "the other unknowns and " * (len(self.parameters) > 1) + "the absorption f"
        if not self.identifiable:
            return f"This experiment cannot tell {name} from {rivals}."
        opening = name if self.theta is None else name.capitalize()
        return f"{opening} can be told from {rivals}, and {cost}"

    def _numbers(self) -> dict[str, Any]:
        others = {each.name for each in fields(Result)} | set(FUNCTIONS)
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in others}

    def _facts(self) -> dict[str, Any]:
        return self._numbers() | {"D": self.theta and self.theta / 2, "lost": self.lost}

    def _overview(self) -> dict[str, str]:
        lines = both_names(self.theta) | {
            "ordinary information": shown(self.ordinary, 5),
            "efficient information": shown(self.efficient, 5),
        }
        if self.predicted_sd is not None:
            known = shown(self.predicted_sd_known_absorption)
            lines["sd of theta"] = f"{shown(self.predicted_sd)} ({known} if f were known)"
        for name, own in self.parameters.items():
            if name != "D":
                sd = "" if own["predicted_sd"] is None else f" ± {shown(own['predicted_sd'], 2)}"
                lines[name] = shown(own["value"], 6) + sd
        return lines

    def _plots(self) -> list[Plot]:
        plots: list[Plot] = [self.plot_information, self.plot_absorption, self.plot_direction]
        return plots + [self.plot_convergence] * (len(self.by_modes) > 1)

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        amounts = {
            f"What white noise can say of {self._symbol}, before and after f has explained all "
            "that it can.": figures["information"]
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
            DIRECTION.format(manner).replace("θ", self._symbol): figures["direction"],
        }
        text = (
            f"Under white noise of precision n, the sd of {self._symbol} tends to 1/√(n i), where "
            "i is the efficient information."
        ) + " The sd of D is half of that." * (self.theta is not None)
        each = [[name, *(own[key] for key in _OF_EACH)] for name, own in self.parameters.items()]
        tables = [Table(table), *[Table(each, ["unknown", *_OF_EACH.values()])] * bool(each)]
        return [
            Section("Information", text, amounts, tables),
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
