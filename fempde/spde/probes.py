"""Where a path is measured: copies of one kernel, of radius delta, that do not overlap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.spde.checks import require_count, require_positive
from fempde.spde.kernel import DEFAULT_KERNEL, Kernel, without_moments

MOST_LOCATIONS = 2000
SLACK = 1 - 1e-9  # supports may touch

type Room = Callable[[Array], Array]
"""The distance from each point to the edge of a region, which is not positive outside it."""


@dataclass(frozen=True, eq=False)
class Design:
    """What to measure.

    Args:
        delta: the kernels' radius.
        locations: a list of their centres, or a count to be spread evenly.
        kernel: "laplacian", "polynomial", "bump", a formula in x, y, z and r, or a `Kernel`.
    """

    delta: float
    locations: ArrayLike = 1
    kernel: str | Kernel = DEFAULT_KERNEL

    def __post_init__(self) -> None:
        require_positive(delta=self.delta)

    def place(
        self, bounds: Array, periodic: tuple[bool, ...] = (), room: Room | None = None
    ) -> Probes:
        """The probes in a box, given as (dimension, 2), or in the part of it that has `room`."""
        kernel = Kernel.of(self.kernel, len(bounds))
        periods = np.ptp(bounds, axis=1) * (periodic or 0)

        def clearance(points: Array) -> Array:
            gaps = np.minimum(points - bounds[:, 0], bounds[:, 1] - points)
            gaps = np.where((periods > 0) & (gaps >= 0), periods / 2, gaps).min(axis=1)
            return gaps if room is None else np.minimum(gaps, room(points))

        if np.ndim(self.locations) == 0:
            require_count(1, MOST_LOCATIONS, locations=self.locations)
            centres = _spread(int(np.asarray(self.locations)), bounds, self.delta, clearance)
        else:
            centres = as_points(self.locations, len(bounds), "locations")
            require_count(1, MOST_LOCATIONS, **{"the number of locations": len(centres)})
        probes = Probes(kernel, self.delta, centres, periods, clearance(centres))
        probes.require_room()
        probes.require_apart()
        return probes


@dataclass(frozen=True, eq=False)
class Probes:
    """K_k(x) = delta^(-d/2) K((x - centres[k]) / delta).

    An axis that wraps has a period. `room` is the distance from each centre to the edge.
    """

    kernel: Kernel
    delta: float
    centres: Array
    periods: Array
    room: Array

    def __len__(self) -> int:
        return len(self.centres)

    def describe(self, index: int) -> str:
        position = ", ".join(f"{value:.6g}" for value in self.centres[index])
        return f"location {index + 1}, at ({position}),"

    def offsets(self, points: Array, centre: Array) -> Array:
        """points - centre, the short way round."""
        offsets = points - centre
        return offsets - self.periods * np.round(offsets / np.where(self.periods, self.periods, 1))

    def distances(self) -> Array:
        """Between each pair of centres, in the order of np.triu_indices."""
        first, second = np.triu_indices(len(self), 1)
        return np.linalg.norm(self.offsets(self.centres[first], self.centres[second]), axis=1)

    def near(self, points: Array, margin: float = 0.0) -> list[Indices]:
        """For each location, the points within delta + margin of it."""
        lengths = np.where(self.periods, self.periods, 1)

        def wrapped(x: Array) -> Array:  # twice, since a tiny negative number wraps to the period
            return np.where(self.periods, x % lengths % lengths, x)

        tree = KDTree(wrapped(points), boxsize=self.periods if self.periods.any() else None)
        found = tree.query_ball_point(wrapped(self.centres), self.delta + margin)
        return [np.array(each, dtype=int) for each in found]

    def values(self, index: int, points: Array, weights: Array | float) -> Array:
        """K_k at the points of a quadrature, under which its vanishing moments stay zero."""
        unit = self.offsets(points, self.centres[index]) / self.delta
        values = self.kernel(unit)
        if not self.kernel.has_mass:
            values = without_moments(values, unit, weights, self.kernel.is_laplacian)
        return values * self.delta ** (-self.kernel.dimension / 2)

    def laplacians(self, index: int, points: Array, weights: Array | float) -> Array:
        """The same for Lap K_k."""
        unit = self.offsets(points, self.centres[index]) / self.delta
        values = without_moments(self.kernel.laplacian(unit), unit, weights, linear=True)
        return values * self.delta ** (-self.kernel.dimension / 2 - 2)

    def require_room(self) -> None:
        room, worst = self.room, int(self.room.argmin())
        if room[worst] <= 0:
            raise InputError(f"{self.describe(worst)} is not inside the domain.")
        if room[worst] < SLACK * self.delta:
            raise InputError(
                f"the kernel of {self.describe(worst)} leaves the domain: delta = {self.delta:g}, "
                f"but there is room for {room[worst]:.4g}. Move it inwards or lower delta."
            )

    def require_apart(self) -> None:
        distances = self.distances()
        if len(distances) and distances.min() < 2 * SLACK * self.delta:
            first, second = (each[distances.argmin()] for each in np.triu_indices(len(self), 1))
            raise InputError(
                f"the kernels of {self.describe(first)} and {self.describe(second)} overlap: they "
                f"are {distances.min():.4g} apart, and need 2 delta = {2 * self.delta:g}. "
                f"Move them apart, or lower delta to {distances.min() / 2:.4g}."
            )


def as_points(given: ArrayLike, dimension: int, name: str) -> Array:
    wanted = InputError(f"{name} must list positions, each of {dimension} finite coordinate(s).")
    try:
        points = np.array(given, dtype=float, ndmin=1)
    except TypeError, ValueError:
        raise wanted from None
    if points.ndim == 1:
        points = points[:, None] if dimension == 1 else points[None]
    if points.shape[1:] != (dimension,) or not np.isfinite(points).all():
        raise wanted
    return points


def _spread(count: int, bounds: Array, delta: float, room: Room) -> Array:
    """Centres of the cells of the widest lattice that has enough of them inside."""
    sides, counts = np.ptp(bounds, axis=1), np.ones(len(bounds), dtype=int)
    while (sides / counts).min() >= 2 * SLACK * delta and counts.prod() < 100 * MOST_LOCATIONS:
        if counts.prod() >= count:
            places = np.indices(tuple(counts)).reshape(len(counts), -1).T
            lattice = bounds[:, 0] + (places + 0.5) * sides / counts
            inside = lattice[room(lattice) >= SLACK * delta]
            if len(inside) >= count:
                return inside[np.round(np.linspace(0, len(inside) - 1, count)).astype(int)]
        counts[np.argmax(sides / (counts + 1))] += 1
    raise InputError(
        f"{count} kernel(s) of radius delta = {delta:g}, spread evenly, would overlap or leave "
        "the domain. Use fewer locations, list them, or lower delta."
    )
