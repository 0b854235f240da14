"""Simulated readings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fempde.inputs.messages import counted
from fempde.inputs.observations import Observations
from fempde.report.digits import shown
from fempde.results.base import Result, both_names
from fempde.runtime.files import write_table


def stated_facts(parameters: Mapping[str, float]) -> dict[str, Any]:
    """For summary.json, of numbers that were given."""
    D = parameters.get("D")
    return {"theta": D and 2 * D, "D": D, "parameters": dict(parameters)}


def stated_lines(parameters: Mapping[str, float]) -> dict[str, str]:
    """For an overview, of numbers that were given."""
    others = {name: shown(value, 6) for name, value in parameters.items()}
    return both_names(stated_facts(parameters)["theta"]) | others


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulateResult(Result):
    command, title, has_report = "simulate", "Simulated readings", False

    observations: Observations
    parameters: Mapping[str, float] = field(default_factory=dict)  # the true value of each

    @property
    def headline(self) -> str:
        readings = self.observations
        return (
            f"Simulated {counted(len(readings), 'reading')}, at "
            f"{counted(len(readings.sensors), 'place')} and {counted(len(readings.times), 'time')}."
        )

    def _facts(self) -> dict[str, Any]:
        readings = self.observations
        return {
            **stated_facts(self.parameters),
            "readings": len(readings),
            "sensors": len(readings.sensors),
            "times": len(readings.times),
            "noise": readings.noise,
            "n": readings.n,
        }

    def _overview(self) -> dict[str, str]:
        readings = self.observations
        stated = {"noise sd": readings.noise, "n": readings.n}
        return (
            stated_lines(self.parameters)
            | {"u": f"{shown(readings.values.min())} to {shown(readings.values.max())}"}
            | {label: shown(value) for label, value in stated.items() if value is not None}
        )

    def _write(self, folder: Path) -> None:
        write_table(folder / "data.csv", dict(self.observations.to_frame().items()))
