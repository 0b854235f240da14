"""The nearest point of a mesh: a quick walk from cell to cell, then a search for the rest."""

from functools import cached_property

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.geometry import Geometry
from fempde.domain.topology import facing
from fempde.domain.tree import BoxTree

_FEW_PAIRS = 10_000  # up to here, trying every cell for every point beats setting up a walk
_MOST_STEPS = 60  # of a walk; the search takes the points that are left
_MOST_NEWTON_STEPS = 20
_SEARCH_BLOCK = 4096  # points at a time, which bounds the memory of their candidates
_INSIDE = -1e-12  # the least barycentric coordinate that rounding explains


class Nearest:
    def __init__(self, mesh: Geometry) -> None:
        self.mesh = mesh
        self.corners = mesh.points[mesh.vertices]
        self.rounding = 1e-13 * mesh.diameter + 1e-15 * float(np.abs(mesh.bounds).max())
        self.bulges = np.zeros(len(mesh.cells))  # how far each cell's nodes are from straight
        if mesh.order > 1:
            straight = simplex.node_weights(mesh.dimension, mesh.order) / mesh.order @ self.corners
            bulges = np.linalg.norm(mesh.points[mesh.cells] - straight, axis=2).max(axis=1)
            self.bulges = np.where(bulges > self.rounding, bulges, 0)
        self._origins = self.corners[:, 0].copy()
        self._inverses = simplex.left_inverse(simplex.edge_vectors(self.corners))

    def __call__(self, points: Array) -> tuple[Indices, Array, Array]:
        """The cell and reference coordinates of each nearest point, and the distance to it."""
        few = len(points) * len(self.corners) <= _FEW_PAIRS
        cells, reference = self._try_all(points) if few else self._walk(points)
        distances = np.zeros(len(points))
        unsure = (_least_weight(reference) < _INSIDE) | (self.bulges[cells] > 0)
        rest = np.flatnonzero(unsure | (points.shape[1] > self.mesh.dimension))
        if rest.size:
            reference[rest], distances[rest] = self._project(cells[rest], points[rest])
            rest = rest[distances[rest] > self.rounding]
        if rest.size:
            cells[rest], reference[rest], distances[rest] = self.search(
                points[rest], distances[rest]
            )
        return cells, reference, distances

    def search(self, points: Array, reach: Array) -> tuple[Indices, Array, Array]:
        """The same for points that are known to lie within `reach` of the mesh."""
        parts = (slice(at, at + _SEARCH_BLOCK) for at in range(0, len(points), _SEARCH_BLOCK))
        found = [self._search(points[part], reach[part]) for part in parts]
        cells, reference, distances = map(np.concatenate, zip(*found))
        return cells, reference, distances

    def _try_all(self, points: Array) -> tuple[Indices, Array]:
        reference = (points - self._origins[:, None]) @ self._inverses.swapaxes(1, 2)
        cells = _least_weight(reference).argmax(axis=0)
        return cells, reference[cells, np.arange(len(points))]

    def _walk(self, points: Array) -> tuple[Indices, Array]:
        """Start nearby, and keep crossing the facet that the point is furthest beyond."""
        cells = self._starts[self._bins(points)]
        reference = self._straight_reference(cells, points)
        moving = np.flatnonzero(_least_weight(reference) < _INSIDE)
        for _ in range(_MOST_STEPS):
            if moving.size == 0:
                break
            vertex = simplex.barycentric(reference[moving]).argmin(axis=1)
            beyond = self._neighbours[cells[moving], vertex]
            moving, beyond = moving[beyond >= 0], beyond[beyond >= 0]
            there = self._straight_reference(beyond, points.take(moving, axis=0))
            cells[moving], reference[moving] = beyond, there
            moving = moving[_least_weight(there) < _INSIDE]
        return cells, reference

    def _search(self, points: Array, reach: Array) -> tuple[Indices, Array, Array]:
        point, cells = self._tree.candidates(points, reach * (1 + 1e-9) + self.rounding)
        if self.mesh.order > 1:  # the straight cells rule out most pairs at less cost
            distances, margins = (
                self._project_straight(cells, points[point])[1],
                self._margins[cells],
            )
            bound = np.full(len(points), np.inf)
            np.minimum.at(bound, point, distances + margins)
            possible = distances - margins <= bound[point]
            point, cells = point[possible], cells[possible]
        reference, distances = self._project(cells, points[point])
        order = np.lexsort((distances, point))
        best = order[np.searchsorted(point[order], np.arange(len(points)))]
        return cells[best], reference[best], distances[best]

    def _project_straight(self, cells: Indices, points: Array) -> tuple[Array, Array]:
        corners = self.corners[cells]
        weights = simplex.nearest_weights(corners, points)
        gaps = np.einsum("nk,nkg->ng", weights, corners - points[:, None])
        return weights[:, 1:], np.linalg.norm(gaps, axis=1)

    def _project(self, cells: Indices, points: Array) -> tuple[Array, Array]:
        """The nearest point of each cell, by Gauss-Newton steps that stay inside it."""
        reference, distances = self._project_straight(cells, points)
        moving = np.flatnonzero(self.bulges[cells])
        unit = np.eye(self.mesh.dimension + 1)[:, 1:]
        for _ in range(_MOST_NEWTON_STEPS):
            if moving.size == 0:
                break
            x, jacobian = self.mesh.map_each(cells[moving], reference[moving])
            gaps = points[moving] - x
            distances[moving] = np.linalg.norm(gaps, axis=1)
            tangent_cell = (unit - reference[moving, None]) @ jacobian.swapaxes(1, 2)
            improved = simplex.nearest_weights(tangent_cell, gaps)[:, 1:]
            steps = np.einsum("ngd,nd->ng", jacobian, improved - reference[moving])
            reference[moving] = improved
            moving = moving[
                np.linalg.norm(steps, axis=1) > self.rounding + 1e-6 * distances[moving]
            ]
        return reference, distances

    def _straight_reference(self, cells: Indices, points: Array) -> Array:
        offsets = points - self._origins.take(cells, axis=0)
        return np.einsum("ndg,ng->nd", self._inverses.take(cells, axis=0), offsets)

    def _bins(self, points: Array) -> Indices:
        """The place of each point in a regular grid over the bounding box."""
        bins = np.zeros(len(points), dtype=int)
        for x, (low, high), count in zip(points.T, self.mesh.bounds, self._bin_counts):
            if count > 1:
                place = np.clip((x - low) * (count / (high - low)), 0, count - 1)
                bins = bins * count + place.astype(int)
        return bins

    @cached_property
    def _bin_counts(self) -> Indices:
        """Bins of the shape of a typical cell, and at most a few for each cell."""
        widths = np.ptp(self.corners, axis=1).mean(axis=0) + self.rounding
        counts = np.maximum(np.diff(self.mesh.bounds)[:, 0] / widths, 1)
        scale = min((8 * len(self.corners) / counts.prod()) ** (1 / len(counts)), 1)
        return np.maximum(np.rint(scale * counts), 1).astype(int)

    @cached_property
    def _starts(self) -> Indices:
        """A cell in each bin, or in the nearest bin of the list that has one."""
        filled, cells = np.unique(self._bins(self.corners.mean(axis=1)), return_index=True)
        halfway = (filled[1:] + filled[:-1]) / 2
        return cells[np.searchsorted(halfway, np.arange(self._bin_counts.prod()))]

    @cached_property
    def _neighbours(self) -> Indices:
        """The cell opposite each vertex of each cell, or -1."""
        vertices = self.mesh.vertices
        across = facing(vertices).reshape(vertices.shape) // vertices.shape[1]
        return across[:, simplex.opposite_vertices(self.mesh.dimension)]

    @cached_property
    def _margins(self) -> Array:
        """A bound on how far each cell strays from the straight one, between its nodes too."""
        return self.mesh.order * self.bulges

    @cached_property
    def _tree(self) -> BoxTree:
        margins = self._margins[:, None] + self.rounding
        centre = np.full((1, self.mesh.dimension), 1 / (self.mesh.dimension + 1))
        return BoxTree(
            self.corners.min(axis=1) - margins,
            self.corners.max(axis=1) + margins,
            self.mesh.map(centre)[0][:, 0],
        )


def _least_weight(reference: Array) -> Array:
    """The least barycentric coordinate. NumPy is slow at reducing so short an axis."""
    columns = np.moveaxis(reference, -1, 0)
    least = 1 - sum(columns[1:], columns[0])
    for column in columns:
        np.minimum(least, column, out=least)
    return least
