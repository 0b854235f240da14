"""Simulated readings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fempde.inputs.messages import counted
from fempde.inputs.observations import Observations
from fempde.report.digits import shown
from fempde.results.base import Result, both_names
from fempde.runtime.files import write_table


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulateResult(Result):
    command, title, has_report = "simulate", "Simulated readings", False

    observations: Observations
    theta: float | None = None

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
            "theta": self.theta,
            "D": self.theta and self.theta / 2,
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
            both_names(self.theta)
            | {"u": f"{shown(readings.values.min())} to {shown(readings.values.max())}"}
            | {label: shown(value) for label, value in stated.items() if value is not None}
        )

    def _write(self, folder: Path) -> None:
        write_table(folder / "data.csv", dict(self.observations.to_frame().items()))
