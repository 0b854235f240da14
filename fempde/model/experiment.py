"""Readings and a problem together: checked, binned, and measured for their scales."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.binning import binned
from fempde.model.noise import Noise, roughness
from fempde.model.problem import Problem
from fempde.model.series import panels

DRIFT_TERMS = 8
MOST_DRIFTING = 32
FEWEST_TO_LEARN_NOISE = 10
MOST_UNSURE_COORDINATES = 2000


class Experiment:
    def __init__(
        self, problem: Problem, observations: Observations, noise: Noise | None = None
    ) -> None:
        self._stated_noise = noise
        self.problem, self.domain, self.raw = problem, problem.domain, observations
        first, last = observations.times[[0, -1]]
        start = problem.equation.start
        if problem.equation.initial is None and problem.start is None:
            start = float(first)
        self.equation = replace(problem.equation, start=start)
        self.learns_noise = observations.noise is None and observations.sd is None
        self._check(first, last)
        self.readings, self.bins = binned(observations)
        self.times = self.readings.times - start
        self.span = float(self.times[-1])
        self.duration = self.span if problem.horizon is None else problem.horizon - start
        self.panels = panels(self.readings, self.equation.ambient)
        self.diameter = float(np.linalg.norm(np.ptp(self.domain.bounds, axis=1)))
        values = self.readings.values
        self.scale = float(np.abs(values - self.equation.ambient).max()) or 1.0
        self.spread = float(values.std()) or self.scale
        # With fewer readings a sensor, an offset or a correlation cannot be told from noise.
        self.has_series = len(self.readings) >= 4 * len(self.readings.sensors)
        # One drifting sensor among few looks like a wild f. Among many it is only noise.
        sensors = len(self.readings.sensors)
        drifting = self.learns_noise and sensors <= MOST_DRIFTING and len(values) >= 40 * sensors
        self.drifts = DRIFT_TERMS * drifting

    @cached_property
    def first_noise(self) -> Noise:
        if self._stated_noise is not None:
            return self._stated_noise
        if self.learns_noise:
            return Noise(max(roughness(self.panels), self.least_noise))
        return Noise(1.0 if self.readings.sd is not None else self.readings.noise or 1.0)

    @property
    def least_noise(self) -> float:
        """Readings without any noise are treated as having this much."""
        return (1e-4 if self.problem.known else 5e-4) * self.spread

    @cached_property
    def precision(self) -> float:
        """The sum of 1/sd^2 over the readings, for noise of sd one."""
        return float(
            len(self.readings) if self.readings.sd is None else np.sum(self.readings.sd**-2.0)
        )

    @cached_property
    def early(self) -> float:
        """The time by which a sixth of that precision has come in."""
        weights = None if self.readings.sd is None else self.readings.sd**-2.0
        gathered = np.cumsum(np.bincount(self.readings.time_index, weights) * (self.times > 0))
        return float(self.times[np.searchsorted(gathered, gathered[-1] / 6)])

    @property
    def equivalent_n(self) -> float:
        """The n of white noise that is as informative as these readings."""
        volume = self.domain.mesh().measure * self.duration
        return self.raw.n or self.precision / self.first_noise.sd**2 / volume

    def _check(self, first: float, last: float) -> None:
        readings, start, horizon = self.raw, self.equation.start, self.problem.horizon
        if first < start:
            raise InputError(
                f"{readings.source} has a reading at t = {first:g}, before the initial state at "
                f't = {start:g}: set `start`, or use initial = "data"'
            )
        if horizon is not None and last > horizon + 1e-6 * (horizon - start):
            raise InputError(
                f"{readings.source} has a reading at t = {last:g}, after the horizon, {horizon:g}: "
                "leave the horizon out, or remove the later readings"
            )
        if last == start:
            raise InputError(f"{readings.source} has no reading after the start, t = {start:g}")
        if self.learns_noise and len(readings) < FEWEST_TO_LEARN_NOISE:
            raise InputError(
                f"{readings.source} has {len(readings)} readings, too few to learn their noise: "
                "state `noise`"
            )
        if readings.position_sd and readings.sensors.size > MOST_UNSURE_COORDINATES:
            raise InputError(
                f"position_sd can serve {MOST_UNSURE_COORDINATES:,} coordinates of sensors, "
                f"but {readings.source} has {readings.sensors.size:,}"
            )
