"""One path of the stochastic heat equation, and its files."""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array
from fempde.inputs.messages import counted
from fempde.report.digits import shown
from fempde.report.layout import Layout
from fempde.results.base import Plot, Result
from fempde.results.drawing import Drawing
from fempde.results.paraview import write_series
from fempde.runtime.files import atomic
from fempde.runtime.job import Job
from fempde.runtime.ranks import generator
from fempde.spde.checks import require_count
from fempde.spde.equation import HeatEquation, Scheme
from fempde.spde.measurements import Measurements
from fempde.spde.probes import Design
from fempde.spde.simulation import MOST_SNAPSHOTS, SamplePath, Simulator
from fempde.workflows.spde.common import resolution_lines

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROWS_AT_ONCE = 4096
KERNEL_ERROR = 0.005  # relative, on the mesh: it biases no estimate of D by more


@dataclass(frozen=True, eq=False, kw_only=True)
class PathResult(Result):
    command, title = "spde simulate", "Stochastic heat equation"

    path: SamplePath
    resolution: dict[str, Any]

    def plot_path(self, ax: Axes | None = None) -> Figure:
        """All of it on an interval, and otherwise the last snapshot."""
        from fempde.report import spde_figures

        if self._on_a_line:
            return spde_figures.space_time(ax, self.path.times, *self._sorted(), "X")
        label = f"X at t = {shown(self.path.times[-1])}"
        return Drawing(Layout.of(self.path.space)).field(ax, self.path.snapshots[-1], label)

    def plot_measurements(self, ax: Axes | None = None) -> Figure:
        from fempde.report import spde_figures

        assert self.path.measurements is not None
        return spde_figures.series(ax, self.path.measurements.dt, self.path.measurements.values)

    @property
    def headline(self) -> str:
        low, high = self.path.snapshots.min(), self.path.snapshots.max()
        return (
            f"In {counted(len(self.path.times), 'snapshot')} "
            f"up to t = {shown(self.path.times[-1], 6)}, "
            f"X lies between {shown(low)} and {shown(high)}."
        )

    @property
    def _on_a_line(self) -> bool:
        return self.path.space.nodes.shape[1] == 1

    def _sorted(self) -> tuple[Array, Array]:
        order = np.argsort(self.path.space.nodes[:, 0])
        return self.path.space.nodes[order, 0], self.path.snapshots[:, order]

    def _facts(self) -> dict[str, Any]:
        measured = self.path.measurements
        places = {"locations": measured and measured.probes.centres}
        return {**self.resolution, "snapshots": len(self.path.times), **places}

    def _overview(self) -> dict[str, str]:
        return resolution_lines(self.resolution)

    def _plots(self) -> list[Plot]:
        return [self.plot_path, *([self.plot_measurements] if self.path.measurements else [])]

    def _write(self, folder: Path) -> None:
        path = self.path
        if self._on_a_line:
            x, values = self._sorted()
            columns = {"t": np.repeat(path.times, len(x)), "x": np.tile(x, len(path.times))}
            _write_numbers(folder / "path.csv", {**columns, "u": values.ravel()})
        else:
            write_series(
                folder / "path.pvd", Layout.of(path.space), "X", path.times, path.snapshots
            )
        if path.measurements is not None:
            _write_numbers(folder / "measurements.csv", _columns(path.measurements))


def simulate_path(
    equation: HeatEquation,
    design: Design | None = None,
    scheme: Scheme | None = None,
    *,
    snapshots: int | None = None,
    seed: int = 0,
    job: Job | None = None,
) -> PathResult:
    """One path. Its mesh does not grow with the horizon, so its cost is in proportion to it.

    Args:
        equation: what to simulate.
        design: the local measurements to take, if any.
        scheme: what is not to be left to fempde.
        snapshots: the most times at which to keep X. The default is 251 in 1D, and 11 otherwise.
        seed: of the random numbers.
        job: where progress goes.
    """
    began, job = time.perf_counter(), job or Job()
    if snapshots is None:
        snapshots = 251 if equation.domain.dimension == 1 else 11
    require_count(1, MOST_SNAPSHOTS, snapshots=snapshots)
    with job:
        job.report("Choosing the mesh")
        simulator = Simulator(equation, design, scheme, tolerance=KERNEL_ERROR)
        path = simulator.run(generator(seed, 0), snapshots, partial(job.report, "Simulating"))
    caution = "Beyond 1D, X is a distribution: its values at points grow as the mesh is refined."
    return PathResult(
        path=path,
        resolution=simulator.facts(),
        notes=(caution,) if equation.domain.dimension > 1 and equation.sigma else (),
        seed=seed,
        seconds=time.perf_counter() - began,
    )


def _write_numbers(path: Path, columns: dict[str, Array]) -> None:
    """A CSV file with 12 digits, which is several times quicker to write than an exact one."""
    row, length = ",".join(["%.12g"] * len(columns)) + "\n", len(columns["t"])
    with atomic(path) as temporary, temporary.open("w", newline="") as file:
        file.write(",".join(columns) + "\n")
        for first in range(0, length, ROWS_AT_ONCE):
            block = np.column_stack(
                [each[first : first + ROWS_AT_ONCE] for each in columns.values()]
            )
            file.write(row * len(block) % tuple(block.ravel().tolist()))


def _columns(measurements: Measurements) -> dict[str, Array]:
    assert measurements.laplacians is not None
    columns = {"t": measurements.dt * np.arange(len(measurements.values))}
    for name, series in (("X", measurements.values), ("XL", measurements.laplacians)):
        columns |= {f"{name}_{index + 1}": column for index, column in enumerate(series.T)}
    return columns
