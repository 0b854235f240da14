"""Point location: which points count as in the domain, and what to say of those that do not."""

from collections.abc import Callable
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fempde.arrays import Array, Indices
from fempde.domain.geometry import Geometry
from fempde.domain.nearest import Nearest
from fempde.domain.periodic import periods
from fempde.domain.sag import edge_curvatures, sag
from fempde.errors import InputError

_BLOCK = 32_768  # points at a time, so that the work arrays stay in the cache
_TYPED_DIGITS = 1e-5  # of the diameter: coordinates typed with six digits must pass
_OF_THICKNESS = 1e-2  # but not by the thickness of a thin plate


class Locator:
    def __init__(self, mesh: Geometry, tolerance: float, coarser: Locator | None) -> None:
        self._mesh, self._coarser = mesh, coarser
        self._nearest = Nearest(mesh)
        thickness = np.sort(np.diff(mesh.bounds)[:, 0])[-mesh.dimension]
        self._tolerance = min(_TYPED_DIGITS * mesh.diameter, _OF_THICKNESS * thickness)
        self._tolerance += tolerance + self._nearest.rounding

    def locate(
        self, points: ArrayLike, describe: Callable[[int], str], strict: bool
    ) -> tuple[Indices, Array]:
        x = self._coordinates(points, describe, strict)
        cells, reference, distances = self._find(x)
        outside = np.flatnonzero(strict and self._outside(x, cells, reference, distances))
        if outside.size:
            first = int(outside[0])
            extent = " x ".join(f"[{low:.6g}, {high:.6g}]" for low, high in self._mesh.bounds)
            raise InputError(
                f"{describe(first)}: {_written(x[first])} is outside the domain, by "
                f"{distances[first]:.3g}; the domain lies within {extent}"
                + (f" ({len(outside)} of {len(x)} points are outside)" if len(outside) > 1 else "")
            )
        return cells, reference

    def _coordinates(
        self, points: ArrayLike, describe: Callable[[int], str], strict: bool
    ) -> Array:
        gdim = self._mesh.points.shape[1]
        try:
            x = np.asarray(points, dtype=float)
        except TypeError, ValueError:
            raise InputError("points must be numbers, with one row for each point") from None
        if x.size == 0:
            return np.empty((0, gdim))
        if x.ndim < 2:
            x = x.reshape((-1, 1) if gdim == 1 else (1, -1))
        if x.ndim > 2:
            raise InputError(f"points must have one row each, not the shape {x.shape}")
        if not np.isfinite(x).all():
            first = int(np.isfinite(x).all(axis=1).argmin())
            raise InputError(f"{describe(first)}: {_written(x[first])} is not a finite position")
        astray = (np.abs(x[:, gdim:]) > self._tolerance).any(axis=1)
        if x.shape[1] < gdim or (strict and astray.any()):
            first = int(astray.argmax())
            raise InputError(
                f"{describe(first)}: {_written(x[first])} has {x.shape[1]} coordinate(s), "
                f"but the domain has {gdim}"
            )
        return x[:, :gdim]

    def _find(self, x: Array) -> tuple[Indices, Array, Array]:
        blocks = [self._find_block(x[at : at + _BLOCK]) for at in range(0, max(len(x), 1), _BLOCK)]
        cells, reference, distances = map(np.concatenate, zip(*blocks))
        return cells, reference, distances

    def _find_block(self, x: Array) -> tuple[Indices, Array, Array]:
        # Squares of distances must not overflow.
        x = np.clip(x, -1e100, 1e100)
        if self._mesh.joined is None:
            return self._nearest(x)
        basis, dual, low, high = self._lattice
        phases = x @ dual
        x = x - np.where((phases < low) | (phases > high), np.floor(phases - low), 0) @ basis
        cells, reference, distances = self._nearest(x)
        # Unless the seams are flat, the mesh may hold the point's copy in a neighbouring period.
        for turns in product(*[(0, 1, -1) if wide else (0,) for wide in high - low > 1 + 1e-9]):
            missed = np.flatnonzero(distances > self._nearest.rounding)
            if any(turns) and missed.size:
                again = self._nearest(x[missed] + np.array(turns) @ basis)
                better = again[2] < distances[missed]
                for old, new in zip((cells, reference, distances), again):
                    old[missed[better]] = new[better]
        return cells, reference, distances

    def _outside(
        self, x: Array, cells: Indices, reference: Array, distances: Array
    ) -> NDArray[np.bool_]:
        outside = distances > self._tolerance
        if not outside.any():
            return outside
        far = np.flatnonzero(outside)
        if coarser := self._coarser:
            # Refinement adds no knowledge of the true boundary, and hides its curvature.
            outside[far] = coarser._outside(x[far], *coarser._find(x[far]))
        else:
            outside[far] = distances[far] > self._tolerance + self._gaps(cells[far], reference[far])
        return outside

    def _gaps(self, cells: Indices, reference: Array) -> Array:
        """How far the true boundary may be from these points of the mesh's boundary."""
        corners, bulges = self._nearest.corners[cells], self._nearest.bulges
        if not bulges.any():
            return sag(corners, reference, self._curvatures[cells])
        # A curved cell misses by about its bulge times the angle through which it turns.
        return 4 * bulges[cells] ** 2 / np.linalg.norm(np.ptp(corners, axis=1), axis=1)

    @cached_property
    def _curvatures(self) -> Array:
        return edge_curvatures(self._mesh)

    @cached_property
    def _lattice(self) -> tuple[Array, Array, Array, Array]:
        """The periods, the map from a point to its phases, and the range of the mesh's phases."""
        basis = periods(self._mesh)
        dual = np.linalg.pinv(basis)
        phases = self._mesh.points @ dual
        return basis, dual, phases.min(axis=0), phases.max(axis=0)


def _written(point: Array) -> str:
    return "(" + ", ".join(f"{value:.10g}" for value in point) + ")"
