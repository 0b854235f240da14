"""The best places for sensors, beside a regular grid."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array
from fempde.report.digits import shown
from fempde.report.report import Section, Table
from fempde.results.base import Plot, Result
from fempde.runtime.files import write_table, write_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from fempde.model.design import Design

_OF_EACH = {
    "value": "true value",
    "predicted_sd": "sd",
    "predicted_sd_sensors_learned": "with the sensors' errors learned",
    "predicted_sd_known_absorption": "with f known",
    "grid_sd": "sd on the grid",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class DesignResult(Result):
    """`design` is ready for `simulate`, `information` and `study`.

    `parameters` has each unknown's value, predicted_sd, predicted_sd_known_absorption,
    predicted_sd_sensors_learned, grid_sd and grid_sd_sensors_learned.
    """

    command, title = "design", "Where to put the sensors"

    design: Design
    target: str  # the unknown that they were placed for
    parameters: dict[str, dict[str, float]]
    grid: Array  # as many sensors, spread evenly
    spacing: float  # the least that was allowed
    candidates: Array
    sensitivity: Array  # of each candidate's readings to the target, as a share of the greatest

    @property
    def sensors(self) -> Array:
        """One place a row."""
        return np.asarray(self.design.sensors)

    @property
    def predicted_sd(self) -> float | None:
        """Of theta, as `information` gives it for this design."""
        return self._of_theta("predicted_sd")

    @property
    def grid_sd(self) -> float | None:
        """The same for the regular grid."""
        return self._of_theta("grid_sd")

    def _of_theta(self, key: str) -> float | None:
        return 2 * self.parameters["D"][key] if "D" in self.parameters else None

    def plot_layout(self, ax: Axes | None = None) -> Figure:
        """The sensors and the regular grid, each with its sd. A solid is seen along z."""
        return self._seen(ax, [0, 1])

    def plot_side(self, ax: Axes | None = None) -> Figure:
        """The same in three dimensions, seen along y."""
        return self._seen(ax, [0, 2])

    def _seen(self, ax: Axes | None, axes: list[int]) -> Figure:
        from fempde.report.plot_layout import layouts

        own = self.parameters[self.target]
        labelled = {
            f"chosen: sd {shown(own['predicted_sd'], 2)}": self.sensors,
            f"grid: sd {shown(own['grid_sd'], 2)}": self.grid,
        }
        return layouts(ax, labelled, self.candidates, self.sensitivity, self.target, axes)

    @property
    def headline(self) -> str:
        own = self.parameters[self.target]
        sd = own["predicted_sd"]
        share = f", or {shown(100 * sd / abs(own['value']), 2)}%" if own["value"] else ""
        gain = f"A regular grid's sd is {shown(own['grid_sd'] / sd, 2)} times that."
        if np.array_equal(self.sensors, self.grid):
            gain = "It is the regular grid, since no better one was found."
        return f"This layout will give {self.target} with an sd of {shown(sd, 2)}{share}. {gain}"

    @property
    def _places(self) -> str:
        """As the value of `sensors` in [design]."""
        return str((self.sensors[:, 0] if self.sensors.shape[1] == 1 else self.sensors).tolist())

    def _facts(self) -> dict[str, Any]:
        return {
            "sensors": self.sensors.tolist(),
            "predicted_sd": self.predicted_sd,
            "grid": self.grid.tolist(),
            "grid_sd": self.grid_sd,
            "target": self.target,
            "spacing": self.spacing,
            "parameters": self.parameters,
        }

    def _overview(self) -> dict[str, str]:
        lines = {
            f"sd of {name}": f"{shown(own['predicted_sd'], 2)} "
            f"({shown(own['grid_sd'], 2)} on the grid)"
            for name, own in self.parameters.items()
        }
        return lines | {"sensors": self._places}

    def _plots(self) -> list[Plot]:
        return [self.plot_layout, *[self.plot_side] * (self.sensors.shape[1] == 3)]

    def _sections(self, figures: dict[str, Figure]) -> list[Section]:
        captions = {
            "layout": f"The sensors and a regular grid, each with the sd of {self.target} that it "
            "gives. The most sensitive places are not always best, since f can imitate them.",
            "side": "The same, seen along y.",
        }
        each = [[name, *(own[key] for key in _OF_EACH)] for name, own in self.parameters.items()]
        places = [[k + 1, *map(repr, place)] for k, place in enumerate(self.sensors.tolist())]
        tables = [
            Table(each, ["unknown", *_OF_EACH.values()]),
            Table(places, ["sensor", *"xyz"[: self.sensors.shape[1]]]),
        ]
        text = "sensors.toml has these places as a line for [design]."
        return [Section("The layout", text, {captions[k]: v for k, v in figures.items()}, tables)]

    def _write(self, folder: Path) -> None:
        write_table(folder / "sensors.csv", dict(zip("xyz", self.sensors.T)))
        write_text(folder / "sensors.toml", f"sensors = {self._places}\n")
