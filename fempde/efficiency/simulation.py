"""One solution, far more accurate than the noise, and what imperfect sensors show of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import exprel

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.design import MOST_READINGS, Design
from fempde.model.problem import Problem
from fempde.pde.fields import FieldLike, as_field
from fempde.pde.resolution import refine_until_settled, simulation_ladder
from fempde.pde.solution import Solution
from fempde.runtime.ranks import Comm

# The whitened error's length bounds the bias that it can cause in any estimate, in sd.
SETTLED = 0.3  # between two levels, of which the finer is kept and is several times closer
IN_TIME = 3e-3  # of that, for the series in time at its worst
ROUGH, FINEST = 1e-4, 1e-10  # tolerances in time: to see how large u is, and the least of all
# A lag is exact for a u that is straight over each step. These keep that within about 1e-5 of u.
LAG_STEPS, LAG_STEPS_PER_READING, EARLY_LAG_STEPS = 3000, 4, 600


@dataclass(frozen=True, eq=False)
class Simulation:
    design: Design
    solution: Solution
    exact: Observations  # what ideal sensors read, without noise

    @staticmethod
    def of(
        problem: Problem,
        design: Design,
        numbers: Array,
        absorption: FieldLike,
        comm: Comm,
        pause: Callable[[], None] = lambda: None,
        settled: float = SETTLED,
    ) -> Simulation:
        f = as_field(absorption, "absorption")
        blank = design.blank(problem.domain, problem.equation.start, problem.horizon)
        sd = blank.noise if blank.sd is None else blank.sd
        assert sd is not None

        def read(solution: Solution) -> tuple[Solution, Array]:
            pause()
            return solution, solution.readings(blank)

        levels = simulation_ladder(problem.domain)
        rough, values = read(problem.solution(levels[0], numbers, f, ROUGH, comm))
        signal = np.abs(values - rough.level).max() * np.linalg.norm(np.ones(len(values)) / sd)
        in_time = float(np.clip(IN_TIME * settled / max(signal, 1000), FINEST, ROUGH))
        _, (finest, values), change = refine_until_settled(
            (read(problem.solution(level, numbers, f, in_time, comm)) for level in levels),
            lambda coarse, fine: float(np.linalg.norm((fine[1] - coarse[1]) / sd)),
            lambda fine, change, _: change < settled and not fine[0].overlooked(blank.times),
        )
        notes = blank.notes
        if (error := (change or 0) / np.sqrt(len(values))) > 0.1:
            notes += (
                f"On the finest mesh the simulation still moved by {error:.2g} of the noise.",
            )
        if finest.overlooked(blank.times):
            notes += ("An input has a feature that is narrower than the finest mesh resolves.",)
        return Simulation(design, finest, replace(blank, values=values, notes=notes))

    def sensed(self, rng: np.random.Generator) -> Observations:
        """Without noise, from sensors whose positions, lags and gains are drawn anew."""
        design, exact, count = self.design, self.exact, len(self.exact.sensors)
        places, values = exact.sensors, exact.values
        if design.position_sd:
            places = self._inside(places + design.position_sd * rng.standard_normal(places.shape))
        if design.lag_sd:
            values = self._lagged(places, design.lag_sd * np.abs(rng.standard_normal(count)))
        elif design.position_sd:
            values = self.solution.readings(replace(exact, sensors=places))
        if design.gain_sd:
            errors = design.gain_sd * rng.standard_normal(count)[exact.sensor_index]
            values = values + errors * (values - self.solution.level)
        return replace(exact, values=values)

    def _inside(self, points: Array) -> Array:
        """A sensor that would leave the domain stays at the nearest point of it."""
        mesh = self.solution.space.mesh
        return mesh.map_each(*mesh.locate(points, strict=False))[0]

    def _lagged(self, places: Array, lags: Array) -> Array:
        """y at the readings, where lag dy/dt = u - y, and y = u at the start."""
        times, exact = self._fine_times, self.exact
        if len(times) * len(places) > MOST_READINGS:
            raise InputError(
                f"lag_sd needs the whole history of each sensor, and {len(places):,} sensors over "
                f"{len(times):,} steps in time are more than the {MOST_READINGS:,} values allowed"
            )
        u, behind = self.solution(places, times), np.zeros(len(places))
        for now, step, rise in zip(u[1:], np.diff(times), np.diff(u, axis=0)):
            behind = np.exp(-step / lags) * behind + exprel(-step / lags) * rise
            now -= behind
        return u[np.searchsorted(times, exact.times)[exact.time_index], exact.sensor_index]

    @cached_property
    def _fine_times(self) -> Array:
        """The start and the readings' times, with steps between that are finest at the start."""
        start = self.solution.start
        ends = np.unique(np.r_[start, self.exact.times])
        if len(ends) == 1:
            return ends
        parts = max(LAG_STEPS_PER_READING, LAG_STEPS // len(ends))
        even = ends[:-1, None] + np.outer(np.diff(ends), np.arange(parts) / parts)
        early = np.geomspace((ends[1] - start) / 300, ends[-1] - start, EARLY_LAG_STEPS, False)
        return np.unique(np.r_[ends, even.ravel(), start + early])
