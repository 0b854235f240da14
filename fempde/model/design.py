"""Where and when u is read, and with what noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.noise import Noise, typical_gap
from fempde.model.series import panels
from fempde.pde.quadrature import over_cells, over_time
from fempde.pde.spacetime import as_points

WHITE_NOISE_CELLS = {1: 61, 2: 13, 3: 5}  # primes, so that no mesh of a fit has the same cells
MOST_READINGS = 50_000_000


@dataclass(frozen=True, eq=False)
class Design:
    """An experiment without its values. Make one with `white_noise`, `readings` or `grid`."""

    n: float | None = None
    sensors: Array | int | None = None
    times: Array | int | None = None
    paired: bool = False  # one time for each point, and not every time at every sensor
    noise: float | None = None
    correlation: float = 0.0  # between consecutive readings of a sensor, at the median step
    offset_sd: float = 0.0
    describe: Callable[[int], str] | None = None

    def __post_init__(self) -> None:
        name, size = ("n", self.n) if self.sensors is None else ("noise", self.noise)
        if size is None or not 0 < size < np.inf:
            raise InputError(f"the design's {name} must be a positive number, not {size}")
        if not (0 <= self.correlation < 1 and 0 <= self.offset_sd < np.inf):
            raise InputError("the design needs a correlation in [0, 1) and an offset_sd >= 0")

    @staticmethod
    def white_noise(n: float) -> "Design":
        """X = u + W/sqrt(n) on all of space and time."""
        return Design(n=n)

    @staticmethod
    def readings(
        times: ArrayLike,
        points: ArrayLike,
        *,
        noise: float,
        correlation: float = 0.0,
        offset_sd: float = 0.0,
        describe: Callable[[int], str] | None = None,
    ) -> "Design":
        """One reading for each pair of a time and a point."""
        x, t = np.asarray(points, dtype=float), np.asarray(times, dtype=float)
        return Design(None, x, t, True, noise, correlation, offset_sd, describe)

    @staticmethod
    def grid(
        sensors: ArrayLike,
        times: ArrayLike,
        *,
        noise: float,
        correlation: float = 0.0,
        offset_sd: float = 0.0,
    ) -> "Design":
        """Every sensor at every time. A count stands for that many a side, or evenly in time."""
        x, t = (
            int(given) if isinstance(given, Integral) else np.asarray(given, dtype=float)
            for given in (sensors, times)
        )
        return Design(None, x, t, False, noise, correlation, offset_sd)

    def blank(self, domain: Domain, start: float, horizon: float | None) -> Observations:
        """The readings that this design gives, with zeros for their values."""
        if horizon is None and not isinstance(self.times, np.ndarray):
            raise InputError("this design needs the problem's horizon")
        span = (horizon or 0) - start
        if self.sensors is None:
            assert self.n is not None
            return _white_noise(domain, start, span, self.n)
        times, x = self.times, self.sensors
        if isinstance(times, int):
            times = start + span * np.arange(1, times + 1) / times
        assert times is not None
        x = _lattice(domain, x) if isinstance(x, int) else as_points(x, len(domain.bounds))
        if not 0 < (len(x) if self.paired else len(x) * len(times)) <= MOST_READINGS:
            raise InputError(f"a design must have from 1 to {MOST_READINGS:,} readings")
        if self.describe:
            domain.mesh().locate(x, self.describe)
        zeros = np.zeros(len(x) if self.paired else (len(times), len(x)))
        blank = Observations.from_arrays(times, x, zeros, noise=self.noise)
        return replace(blank, source="the design", first_rows=None)

    def noise_model(self, blank: Observations) -> Noise:
        time = 0.0
        if self.correlation:
            time = -typical_gap(panels(blank, 0)) / np.log(self.correlation)
        return Noise(self.noise or 1.0, time if time < np.inf else 0.0, self.offset_sd)

    def corrupt(self, exact: Observations, rng: np.random.Generator) -> Observations:
        """The readings with noise. Its size is stated only if that says all there is to it."""
        noise = self.noise_model(exact)
        errors = rng.standard_normal(len(exact))
        for panel in panels(exact, 0) if noise.correlation_time else []:
            series, memory = errors[panel.readings], np.exp(-panel.gaps / noise.correlation_time)
            for k in range(1, series.shape[1]):
                fresh = np.sqrt(1 - memory[:, k] ** 2) * series[:, k]
                series[:, k] = memory[:, k] * series[:, k - 1] + fresh
            real = np.broadcast_to(panel.weights > 0, series.shape)
            errors[panel.readings[real]] = series[real]
        errors *= noise.sd if exact.sd is None else exact.sd
        errors += noise.offset_sd * rng.standard_normal(len(exact.sensors))[exact.sensor_index]
        plain = not (noise.correlation_time or noise.offset_sd)
        return replace(exact, values=exact.values + errors, noise=exact.noise if plain else None)


def _white_noise(domain: Domain, start: float, span: float, n: float) -> Observations:
    """Readings at the nodes of a quadrature, with sd = 1/sqrt(n weight)."""
    d = domain.dimension
    mesh = domain.mesh(WHITE_NOISE_CELLS[d])
    while len(mesh.cells) < WHITE_NOISE_CELLS[d] ** d / 2:
        mesh = mesh.refined()
    degree = 2 if len(mesh.cells) > 3000 else (7, 5, 3)[d - 1]
    rule, (times, weights) = over_cells(mesh, np.arange(len(mesh.cells)), degree), over_time(span)
    sd = (n * np.outer(weights, rule.weights)) ** -0.5
    blank = Observations.from_arrays(start + times, rule.points, 0 * sd, sd=sd)
    return replace(blank, n=n, source="the design", first_rows=None)


def _lattice(domain: Domain, count: int) -> Array:
    """The midpoints of `count` cells a side that lie in the domain, or next to a surface."""
    if not 0 < count ** len(domain.bounds) <= 2_000_000:
        raise InputError(f"{count} sensors a side is not between 1 and 2 million sensors")
    axes = [low + (high - low) * (np.arange(count) + 0.5) / count for low, high in domain.bounds]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    if domain.is_box:
        return points
    mesh = domain.mesh()
    nearest, _ = mesh.map_each(*mesh.locate(points, strict=False))
    distance = np.linalg.norm(nearest - points, axis=1) / mesh.diameter
    if mesh.dimension < len(axes):
        return nearest[distance < 0.3 / count]
    return points[distance < 1e-9]
