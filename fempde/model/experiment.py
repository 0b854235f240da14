"""One run's problem, readings and prior together: checked, binned, and measured for scales."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.mesh import Mesh
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.binning import binned
from fempde.model.decimation import decimated
from fempde.model.design import Design
from fempde.model.noise import Noise, roughness
from fempde.model.prior import Prior
from fempde.model.problem import Problem
from fempde.model.regions import over_regions
from fempde.model.series import panels, typical_gap

FEWEST_TO_LEARN_NOISE = 10
SHORTEST_SERIES = 4  # readings a sensor; with fewer, its own errors cannot be told from noise
POINTS_AT_ONCE = 8192


class Experiment:
    """`readings` are those that are fitted. Each of their sensors reads the mean of u over some of
    `points`, by the matrix `means`, or its own point where that is None.

    A `design` states the errors of readings that have none, to judge it before it is run.
    """

    def __init__(
        self,
        problem: Problem,
        observations: Observations,
        prior: Prior | None = None,
        design: Design | None = None,
    ) -> None:
        self.problem, self.domain, self.raw = problem, problem.domain, observations
        self.prior, self.design = prior or Prior(), design
        self._located: tuple[Mesh, tuple[Indices, Array]] | None = None
        first, last = observations.times[[0, -1]]
        start = problem.equation.start
        if problem.equation.initial is None and problem.start is None:
            start = float(first)
        self.equation = replace(problem.equation, start=start)
        self.learns_noise = observations.noise is None and observations.sd is None
        self._check(first, last)
        self.has_regions = any(observations.regions or ())
        if self.has_regions:
            self.readings, self.points, self.means = over_regions(observations, problem)
        else:
            (self.readings, self.means), self.points = binned(observations), observations.sensors
            self.readings = decimated(self.readings, self.equation)
        self.times, self.span = self.readings.times - start, float(last - start)
        # The nodes of white noise stop short of the horizon, up to which it is observed.
        whole = observations.n is not None and problem.horizon is not None
        self.duration = (problem.horizon or 0) - start if whole else self.span
        self.panels = panels(self.readings, self.equation.ambient)
        self.diameter = float(np.linalg.norm(np.ptp(self.domain.bounds, axis=1)))
        values = self.readings.values
        self.scale = float(np.abs(values - self.equation.ambient).max()) or 1.0
        self.spread = float(values.std()) or self.scale
        self.has_series = len(self.readings) >= SHORTEST_SERIES * len(self.readings.sensors)

    def stated_sd(self, key: str) -> float | None:
        """How large the sensors' errors of one kind are known to be. None leaves it to the data."""
        return getattr(self.design or self.raw, key, None)

    @cached_property
    def error_sizes(self) -> Array:
        """Of each sensor's own errors, with a mean square of one. A bin averages its pixels'."""
        if self.means is None or self.has_regions:
            return np.ones(len(self.readings.sensors))
        variances = self.means.power(2).sum(axis=1)
        return np.sqrt(variances / variances.mean())

    def located(self, mesh: Mesh) -> tuple[Indices, Array]:
        """The cell and the reference coordinates of each of `points`."""
        if self._located is None or self._located[0] is not mesh:
            describe = None if self.has_regions else self.raw.describe
            self._located = mesh, mesh.locate(self.points, describe)
        return self._located[1]

    def seen(self, field: Callable[[Array], Array]) -> Array:
        """What the sensors read of fields that are given by (..., point) at any points."""
        if self.means is None:
            return field(self.points)
        means, firsts = self.means.tocsc(), range(0, len(self.points), POINTS_AT_ONCE)
        parts = (slice(first, first + POINTS_AT_ONCE) for first in firsts)
        return np.asarray(sum(field(self.points[part]) @ means[:, part].T for part in parts))

    @cached_property
    def digest(self) -> bytes:
        """Of where the sensors are. Replicates share what depends on that alone."""
        means = [] if self.means is None else [self.means.data, self.means.indices]
        return b"".join(map(digest, [self.points, *means]))

    @cached_property
    def diffusivities(self) -> tuple[str, ...]:
        """The open numbers that the diffusivity depends on."""
        fields = [each.field for each in self.equation.coefficients if each.term == "diffusion"]
        return tuple(
            name for name in self.equation.names if any(name in f.unknowns for f in fields)
        )

    @property
    def relaxes(self) -> bool:
        """Whether nothing stated drives u after the start."""
        return self.equation.source is None and not self.equation.of_kind("value", "flux")

    @property
    def is_bleach(self) -> bool:
        """Whether part of what is read may well not move at all."""
        from_images = self.raw.camera is not None and self.equation.initial is None
        return from_images or (self.has_regions and self.relaxes)

    @cached_property
    def step(self) -> float:
        """The usual time from one reading of a sensor to its next."""
        return min(typical_gap(self.panels), self.span)

    @cached_property
    def first_noise(self) -> Noise:
        if self.design is not None:
            return Noise(self.readings.noise or 1.0, self.design.correlation_time(self.readings))
        if self.learns_noise:
            return Noise(max(roughness(self.panels), self.least_noise))
        return Noise(1.0 if self.readings.sd is not None else self.readings.noise or 1.0)

    @property
    def noise_size(self) -> float:
        """The first guess of a typical fitted reading's sd."""
        return self.first_noise.sd * float(np.sqrt(len(self.readings) / self.precision))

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
        if first < start and self.problem.start is None:
            raise InputError(
                f"{readings.source} has a reading at t = {first:g}, before the initial state at "
                f't = {start:g}: set `start`, or use initial = "data"'
            )
        readings.require_from(start)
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


def digest(array: Array) -> bytes:
    return sha256(np.ascontiguousarray(array)).digest()
