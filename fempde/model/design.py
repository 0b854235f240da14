"""Where and when u is read, and with what noise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.series import panels, typical_gap
from fempde.pde.quadrature import over_cells, over_time
from fempde.pde.spacetime import as_points

WHITE_NOISE_CELLS = {1: 61, 2: 13, 3: 5}  # primes, so that no mesh of a fit has the same cells
MOST_READINGS = 50_000_000


@dataclass(frozen=True, eq=False)
class Design:
    """An experiment without its values. Make one with `white_noise`, `readings` or `grid`.

    The last two take these errors of the instrument, which are all 0 by default.

    Attributes:
        noise: The sd of one reading.
        correlation: Of the noise between consecutive readings of a sensor, at the median step.
        relative_noise: A further sd in proportion to the reading, added in quadrature.
        offset_sd: The sd of each sensor's offset.
        gain_sd: The sd of its gain about one, which multiplies u less the ambient level.
        lag_sd: The root mean square of its response time.
        position_sd: The sd of its true position about the stated one, along each axis.
        shared_sd: The sd of an error that all the sensors share.
        shared_correlation: That error's, as `correlation` is the noise's.
    """

    n: float | None = None
    sensors: Array | int | None = None
    times: Array | int | None = None
    paired: bool = False  # one time for each point, and not every time at every sensor
    noise: float | None = None
    correlation: float = 0.0
    offset_sd: float = 0.0
    describe: Callable[[int], str] | None = None
    gain_sd: float = 0.0
    lag_sd: float = 0.0
    position_sd: float = 0.0
    shared_sd: float = 0.0
    shared_correlation: float = 0.0
    relative_noise: float = 0.0

    def __post_init__(self) -> None:
        name, size = ("n", self.n) if self.sensors is None else ("noise", self.noise)
        if size is None or not 0 < size < np.inf:
            raise InputError(f"the design's {name} must be a positive number, not {size}")
        for name in ("correlation", "shared_correlation"):
            if not 0 <= (value := getattr(self, name)) < 1:
                raise InputError(f"the design's {name} must be in [0, 1), not {value}")
        for name in (
            "offset_sd",
            "gain_sd",
            "lag_sd",
            "position_sd",
            "shared_sd",
            "relative_noise",
        ):
            if not 0 <= (value := getattr(self, name)) < np.inf:
                raise InputError(f"the design's {name} must be 0 or positive, not {value}")

    @staticmethod
    def white_noise(n: float) -> Design:
        """X = u + W/sqrt(n) on all of space and time."""
        return Design(n=n)

    @staticmethod
    def readings(
        times: ArrayLike,
        points: ArrayLike,
        *,
        noise: float,
        **errors: Any,
    ) -> Design:
        """One reading for each pair of a time and a point. `Design` lists the `errors`."""
        x, t = np.asarray(points, dtype=float), np.asarray(times, dtype=float)
        return Design(None, x, t, True, noise, **errors)

    @staticmethod
    def grid(
        sensors: ArrayLike,
        times: ArrayLike,
        *,
        noise: float,
        **errors: Any,
    ) -> Design:
        """Every sensor at every time. A count stands for that many a side, or evenly in time."""
        x, t = (
            int(given) if isinstance(given, Integral) else np.asarray(given, dtype=float)
            for given in (sensors, times)
        )
        return Design(None, x, t, False, noise, **errors)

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

    def correlation_time(self, blank: Observations) -> float:
        return _correlation_time(blank, self.correlation)

    def last_time(self, horizon: float | None) -> float | None:
        """The end of what is observed. Times that are listed make the horizon irrelevant."""
        return float(self.times.max()) if isinstance(self.times, np.ndarray) else horizon

    def sd_of(self, exact: Observations) -> Array:
        """That of each reading's own noise."""
        sd = (self.noise or 1.0) if exact.sd is None else exact.sd
        return np.hypot(sd, self.relative_noise * exact.values)

    def shared_memory(self, blank: Observations) -> Array:
        """At each time, the correlation of the shared error with its value at the time before."""
        time = _correlation_time(blank, self.shared_correlation)
        gaps = np.diff(blank.times, prepend=-np.inf)
        return np.exp(-gaps / time) if time else np.zeros(len(gaps))

    def corrupt(self, exact: Observations, rng: np.random.Generator) -> Observations:
        """The readings with noise. Its size is stated only if that says all there is to it.

        Gains, lags and positions need the solution, so `Simulation` draws those.
        """
        errors, time = rng.standard_normal(len(exact)), self.correlation_time(exact)
        for panel in panels(exact, 0) if time else []:
            series = _correlated(errors[panel.readings], np.exp(-panel.gaps / time))
            real = np.broadcast_to(panel.weights > 0, series.shape)
            errors[panel.readings[real]] = series[real]
        errors *= self.sd_of(exact)
        errors += self.offset_sd * rng.standard_normal(len(exact.sensors))[exact.sensor_index]
        if self.shared_sd:
            fresh = rng.standard_normal((1, len(exact.times)))
            shared = _correlated(fresh, self.shared_memory(exact)[None])
            errors += self.shared_sd * shared[0, exact.time_index]
        plain = not (self.correlation or self.offset_sd or self.shared_sd or self.relative_noise)
        return replace(exact, values=exact.values + errors, noise=exact.noise if plain else None)


def _correlation_time(blank: Observations, correlation: float) -> float:
    time = -typical_gap(panels(blank, 0)) / np.log(correlation) if correlation else 0.0
    return time if time < np.inf else 0.0


def _correlated(series: Array, memory: Array) -> Array:
    """Ornstein-Uhlenbeck series of sd one, from independent ones along the last axis."""
    for k in range(1, series.shape[1]):
        fresh = np.sqrt(1 - memory[:, k] ** 2) * series[:, k]
        series[:, k] = memory[:, k] * series[:, k - 1] + fresh
    return series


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
