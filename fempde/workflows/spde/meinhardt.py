"""What noise does to a repolarising cell, and the activator's diffusivity from it alone."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array
from fempde.inputs.messages import counted
from fempde.report.digits import plus_minus, shown
from fempde.results.base import Plot, Result
from fempde.runtime.files import write_table
from fempde.runtime.job import Job
from fempde.runtime.ranks import generator
from fempde.spde.checks import require_count, require_positive
from fempde.spde.estimators import Diffusivity, augmented_mle
from fempde.spde.meinhardt import Meinhardt, Membrane
from fempde.spde.probes import Design
from fempde.workflows.spde.common import MOST_REPLICATES

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

RUNS_AT_ONCE = 50


@dataclass(frozen=True, eq=False, kw_only=True)
class MeinhardtResult(Result):
    """`times` to repolarisation, and the `fronts` at those times, are by (noise level, run)."""

    command, title = "spde meinhardt", "Stochastic activator and inhibitor"

    model: Meinhardt
    picture: tuple[Array, Array, Array]  # times, positions and the activator, of one run
    noise_levels: Array
    times: Array
    fronts: Array
    diffusivity: Diffusivity

    @property
    def quartiles(self) -> Array:
        """Of the time to repolarisation, by (quartile, noise level). Infinite if it is late."""
        return np.quantile(self.times, [0.25, 0.5, 0.75], axis=1, method="closest_observation")

    @property
    def splitting(self) -> Array:
        """The share of runs whose new front is in more than one piece."""
        return np.mean(self.fronts > 1, axis=1)

    def plot_activator(self, ax: Axes | None = None) -> Figure:
        from fempde.report import spde_figures

        return spde_figures.space_time(ax, *self.picture, "activator")

    def plot_repolarisation(self, ax: Axes | None = None) -> Figure:
        from fempde.report import spde_figures

        low, median, high = np.where(np.isinf(self.quartiles), np.nan, self.quartiles)
        labels, bands = (
            ("noise in the activator", "time to repolarisation"),
            {"quartiles": (low, high)},
        )
        return spde_figures.banded(ax, labels, self.noise_levels, median, bands, name="median")

    def plot_front_splitting(self, ax: Axes | None = None) -> Figure:
        from fempde.report.plot_curves import Curve, curves

        errors = np.sqrt(self.splitting * (1 - self.splitting) / self.times.shape[1])
        series = [Curve("with one standard error", self.splitting.tolist(), errors.tolist())]
        labels = ("noise in the activator", "share of runs with a split front")
        return curves(ax, self.noise_levels.tolist(), series, labels)

    @property
    def headline(self) -> str:
        estimate = plus_minus(self.diffusivity.value, self.diffusivity.sd)
        truth = shown(self.model.activator_diffusivity, 4)
        return f"From the activator alone, its diffusivity is {estimate}. The truth is {truth}."

    def _facts(self) -> dict[str, Any]:
        found = self.diffusivity
        return {
            "D": {"value": found.value, "sd": found.sd, "interval": found.interval()},
            "model": vars(self.model),
            "rows": [
                {"noise": noise, "median": median, "quartiles": (low, high), "splitting": share}
                for noise, low, median, high, share in self._rows()
            ],
        }

    def _overview(self) -> dict[str, str]:
        def when(time: float) -> str:
            return shown(time) if np.isfinite(time) else "beyond the horizon"

        return {
            f"noise {noise:g}": f"median time {when(median)} (quartiles {when(low)} to "
            f"{when(high)}); the front splits in {share:.0%} of runs"
            for noise, low, median, high, share in self._rows()
        }

    def _rows(self) -> Array:
        return np.column_stack([self.noise_levels, *self.quartiles, self.splitting])

    def _plots(self) -> list[Plot]:
        against_noise: list[Plot] = [self.plot_repolarisation, self.plot_front_splitting]
        return [self.plot_activator, *(against_noise if len(self.noise_levels) > 1 else [])]

    def _write(self, folder: Path) -> None:
        level, run = np.indices(self.times.shape).reshape(2, -1)
        columns = {"noise": self.noise_levels[level], "replicate": run}
        outcomes = {"time": self.times.ravel(), "fronts": self.fronts.ravel()}
        write_table(folder / "replicates.csv", {**columns, **outcomes})


def meinhardt_study(
    model: Meinhardt | None = None,
    noise_levels: Sequence[float] = (0.02, 0.05, 0.1),
    *,
    replicates: int = 200,
    horizon: float = 150.0,
    cells: int = 128,
    dt: float = 0.05,
    seed: int = 0,
    job: Job | None = None,
) -> MeinhardtResult:
    """The time to repolarise against the noise, and the activator's diffusivity.

    Args:
        model: the parameters. The picture and the diffusivity are at its own noise.
        noise_levels: of the activator, at which to replicate.
        replicates: runs at each level.
        horizon: the time at which a run ends.
        cells: of the circle.
        dt: the time step.
        seed: of the random numbers.
        job: the ranks that share the runs, and where progress goes.
    """
    began, job, model = time.perf_counter(), job or Job(), model or Meinhardt()
    require_count(1, MOST_REPLICATES, replicates=replicates)
    require_positive(activator_noise=model.activator_noise)
    levels, outcomes = np.unique(noise_levels), []
    with job:
        for index, noise in enumerate(levels):
            membrane = Membrane(replace(model, activator_noise=noise), cells, dt)

            def batch(first: int, index: int = index, membrane: Membrane = membrane) -> Array:
                job.report("Runs", index * replicates + first, len(levels) * replicates)
                runs = range(first, min(first + RUNS_AT_ONCE, replicates))
                generators = [generator(seed, index, run) for run in runs]
                return np.array(membrane.repolarisation(generators, horizon))

            outcomes.append(np.hstack(job.groups.map(batch, range(0, replicates, RUNS_AT_ONCE))))
        job.report("Estimating the diffusivity")
        membrane, stride = Membrane(model, cells, dt), int(horizon / dt / 500) + 1
        frames = membrane.activator([generator(seed, 0)], horizon)
        values = np.vstack(list(islice(frames, 0, None, stride)))
        diffusivity = activator_diffusivity(model, generator(seed, 1))
    times, fronts = np.stack(outcomes, axis=1)
    notes = ["The model's default parameters are illustrative, and fitted to no cell."]
    if late := np.count_nonzero(np.isinf(times)):
        notes.append(f"{counted(int(late), 'run')} had not repolarised by t = {horizon:g}.")
    return MeinhardtResult(
        model=model,
        picture=(stride * dt * np.arange(len(values)), membrane.positions, values),
        noise_levels=levels,
        times=times,
        fronts=fronts.astype(int),
        diffusivity=diffusivity,
        notes=tuple(notes),
        seed=seed,
        seconds=time.perf_counter() - began,
    )


def activator_diffusivity(model: Meinhardt, random: np.random.Generator) -> Diffusivity:
    """By the augmented estimator, at 16 locations on a fine mesh, to about 1.5%.

    The kernels are small enough for diffusion to outrun the reaction 500 times.
    """
    theta = model.activator_diffusivity
    delta = min(np.sqrt(30 * theta / (500 * model.activator_decay)), model.length / 32)
    crossing = delta**2 / theta
    membrane = Membrane(model, int(12 * model.length / delta), 0.004 * crossing, implicitness=0.5)
    return augmented_mle(membrane.measure(random, 20 * crossing, Design(delta, 16)))
