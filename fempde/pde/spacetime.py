"""Fields in space and time, held as a few vectors with coefficients that depend on time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from dolfinx import fem
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.pde.fields import Field
from fempde.pde.space import Space
from fempde.pde.sparse import Pattern
from fempde.runtime.ranks import total


@dataclass(frozen=True, eq=False)
class Window:
    """Some of the requested times: the field at `times[k]` is `coefficients[k] @ vectors`."""

    times: Indices
    coefficients: Array
    vectors: Array


@dataclass(eq=False, repr=False)
class SpaceTimeField:
    """A field that can be evaluated anywhere. Every call is collective over the space's ranks."""

    space: Space
    windows: Callable[[Array], Iterator[Window]]  # of sorted, positive times since the start
    initial: Field
    start: float
    level: float = 0.0  # added after the start

    @property
    def unknowns(self) -> int:
        return self.space.unknowns

    def __call__(self, points: ArrayLike, times: ArrayLike) -> Array:
        """The values, by (time, point).

        Args:
            points: One point a row. In one dimension a flat list will do.
            times: In any order, and none before the start.
        """
        x = as_points(points, self.space.mesh.points.shape[1])
        distinct, which = since(self.start, times)
        values = np.empty((len(distinct), len(x)))
        for rows, coefficients, seen in self._seen(x, distinct, None):
            values[rows] = coefficients @ seen
        return values[which]

    def at(
        self, points: ArrayLike, times: ArrayLike, describe: Callable[[int], str] | None = None
    ) -> Array:
        """The value at each pair of a point and a time.

        Args:
            points: One point a row.
            times: One for each point.
            describe: Names a row by its index, in the message for a point outside the domain.
        """
        x = as_points(points, self.space.mesh.points.shape[1])
        x, first, place = np.unique(x, axis=0, return_index=True, return_inverse=True)
        distinct, which = since(self.start, times)
        if len(which) != len(place):
            raise InputError(f"there are {len(place)} points but {len(which)} times")
        name = (lambda index: describe(int(first[index]))) if describe else None
        return self._pairs(x, distinct, place, which, name)

    def readings(self, like: Observations) -> Array:
        """The value at each of these readings."""
        times, _ = since(self.start, like.times)
        return self._pairs(like.sensors, times, like.sensor_index, like.time_index, like.describe)

    def fields(self, times: ArrayLike) -> Array:
        """The dofs, by (time, dof)."""
        distinct, which = since(self.start, times)
        fields = np.empty((len(distinct), self.space.size))
        if early := int(distinct[0] == 0):
            fields[0] = self.initial(self.space.nodes)
        for window in self.windows(distinct[early:]):
            fields[early + window.times] = self.level + window.coefficients @ window.vectors
        return fields[which]

    def frames(self, times: ArrayLike) -> Iterator[Array]:
        """The rows of `fields`, each made only when it is asked for."""
        distinct, which = since(self.start, times)
        early = int(distinct[0] == 0)
        factors = {
            early + row: (coefficients, window.vectors)
            for window in self.windows(distinct[early:])
            for row, coefficients in zip(window.times, window.coefficients)
        }
        for row in which:
            if row in factors:
                yield self.level + np.matmul(*factors[row])
            else:
                yield self.initial(self.space.nodes)

    def function(self, t: float, space: fem.FunctionSpace | None = None) -> fem.Function:
        """The field as a dolfinx Function.

        Args:
            t: The time.
            space: A scalar space on any mesh of the domain, to interpolate into. By default the
                solver's own.
        """
        if space is None:
            return self.space.function(self.fields([t])[0])
        whole, (field,) = self.space.gathered(self.fields([t]))

        def values(x: Array) -> Array:
            points = x.T[:, : whole.mesh.points.shape[1]].astype(float)
            return whole.evaluation(*whole.mesh.locate(points)) @ field

        function = fem.Function(space, name="u", dtype=space.mesh.geometry.x.dtype)
        function.interpolate(values)
        function.x.scatter_forward()
        return function

    def _pairs(
        self,
        points: Array,
        times: Array,
        place: Indices,
        which: Indices,
        describe: Callable[[int], str] | None,
    ) -> Array:
        values = np.empty(len(place))
        for rows, coefficients, seen in self._seen(points, times, describe):
            inside = np.flatnonzero((which >= rows[0]) & (which <= rows[-1]))
            if len(rows) * len(points) <= 2 * len(inside):
                values[inside] = (coefficients @ seen)[which[inside] - rows[0], place[inside]]
                continue
            for part in np.array_split(inside, 1 + len(inside) // 50_000):
                factors = coefficients[which[part] - rows[0]], seen[:, place[part]]
                values[part] = np.einsum("nj,jn->n", *factors)
        return values

    def _seen(
        self, points: Array, times: Array, describe: Callable[[int], str] | None
    ) -> Iterator[tuple[Indices, Array, Array]]:
        matrix = self.space.evaluation(*self.space.mesh.locate(points, describe))
        if early := int(times[0] == 0):
            yield np.zeros(1, int), np.ones((1, 1)), self.initial(points)[None]
        for window in self.windows(times[early:]):
            seen = total(self.space.comm, Pattern.of(matrix).multiply(matrix.data, window.vectors))
            coefficients = np.column_stack([window.coefficients, np.ones(len(window.times))])
            yield early + window.times, coefficients, np.vstack([seen, 0 * seen[0] + self.level])


def as_points(points: ArrayLike, coordinates: int) -> Array:
    """One point a row. A flat array is a list of points in 1D, and one point otherwise."""
    x = np.asarray(points, dtype=float)
    return x if x.ndim > 1 else x.reshape(-1, 1) if coordinates == 1 else x[None]


def since(start: float, times: ArrayLike) -> tuple[Array, Indices]:
    """The distinct times since the start, and which of them each given time is."""
    distinct, which = np.unique(np.ravel(np.asarray(times, dtype=float)), return_inverse=True)
    if not len(distinct) or not np.isfinite(distinct).all():
        raise InputError("the times must be finite numbers, and there must be at least one")
    if distinct[0] < start:
        raise InputError(f"the time {distinct[0]:g} is before the start, t = {start:g}")
    return distinct - start, which
