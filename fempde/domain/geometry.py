"""Simplices as plain arrays, and the map from the reference simplex to each of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.topology import facing

_CELLS_AT_ONCE = 20_000  # bounds the memory of tables with an entry for each cell and point


@dataclass(frozen=True, eq=False, repr=False)
class Geometry:
    """Intervals, triangles or tetrahedra, straight or curved, in one to three coordinates.

    `cells` lists each cell's `points` in basix's order for an equispaced Lagrange simplex of
    `order`, vertices first. On a periodic mesh `joined` gives the point that stands for each point.
    """

    points: Array
    cells: Indices
    dimension: int
    order: int = 1
    joined: Indices | None = None

    def __repr__(self) -> str:
        return f"Mesh({len(self.cells)} cells, dimension {self.dimension}, order {self.order})"

    @property
    def vertices(self) -> Indices:
        """The points at the corners of each cell."""
        return self.cells[:, : self.dimension + 1]

    @property
    def joined_vertices(self) -> Indices:
        """The same, with periodic copies replaced by their representatives."""
        return self.vertices if self.joined is None else self.joined[self.vertices]

    @cached_property
    def vertex_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.joined_vertices.ravel())))

    @cached_property
    def exterior(self) -> Indices:
        """(cell, local facet) of every facet that has a cell on one side only."""
        return np.argwhere(facing(self.joined_vertices).reshape(self.vertices.shape) < 0)

    def facet_vertices(self, facets: Indices) -> Indices:
        """The points at the corners of each row of (cell, local facet)."""
        return self.cells[facets[:, :1], simplex.facet_vertices(self.dimension)[facets[:, 1]]]

    @cached_property
    def bounds(self) -> Array:
        """The least and greatest value of each coordinate, as (gdim, 2)."""
        return np.column_stack([self.points.min(axis=0), self.points.max(axis=0)])

    @cached_property
    def diameter(self) -> float:
        """The diagonal of the bounding box."""
        return float(np.linalg.norm(np.diff(self.bounds)))

    @cached_property
    def measure(self) -> float:
        """Length, area or volume."""
        import basix

        kind = basix.CellType[simplex.KINDS[self.dimension]]
        reference, weights = basix.make_quadrature(kind, 4 * (self.order - 1))
        blocks = np.array_split(np.arange(len(self.cells)), 1 + len(self.cells) // _CELLS_AT_ONCE)
        factors = (simplex.volume_factor(self.map(reference, block)[1]) for block in blocks)
        return float(sum((factor * weights).sum() for factor in factors))

    def map(self, reference: Array, cells: Indices | None = None) -> tuple[Array, Array]:
        """Where reference points (q, dim) land in each cell, and the Jacobians there.

        The shapes are (cells, q, gdim) and (cells, q, gdim, dim), with q = 1 in the second
        when the cells are straight.
        """
        origins, nodes = self._nodes(slice(None) if cells is None else cells)
        if self.order == 1:
            return origins + reference @ nodes[:, 1:], nodes[:, None, 1:].swapaxes(2, 3)
        values, gradients = simplex.shape_functions(self.dimension, self.order, reference)
        jacobian = np.tensordot(nodes, gradients, axes=(1, 1)).swapaxes(1, 2)
        return origins + values @ nodes, jacobian

    def map_each(self, cells: Indices, reference: Array) -> tuple[Array, Array]:
        """The same for one reference point a cell: (n, gdim) and (n, gdim, dim)."""
        origins, nodes = self._nodes(cells)
        if self.order == 1:
            offsets = np.einsum("nd,ndg->ng", reference, nodes[:, 1:])
            return origins[:, 0] + offsets, nodes[:, 1:].swapaxes(1, 2)
        values, gradients = simplex.shape_functions(self.dimension, self.order, reference)
        offsets = np.einsum("nk,nkg->ng", values, nodes)
        return origins[:, 0] + offsets, nodes.swapaxes(1, 2) @ gradients

    def _nodes(self, cells: Indices | slice) -> tuple[Array, Array]:
        # Measured from each cell's first vertex, so that a far origin costs no digits.
        nodes = self.points[self.cells[cells]]
        return nodes[:, :1], nodes - nodes[:, :1]
