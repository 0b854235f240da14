"""A mesh of simplices as plain arrays, whole on every rank and in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.distribute import Original, to_dolfinx
from fempde.domain.locate import Locator
from fempde.domain.refine import refine
from fempde.domain.topology import facing

if TYPE_CHECKING:
    from fempde.runtime.ranks import Comm


@dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    """Intervals, triangles or tetrahedra, straight or curved, in one to three coordinates.

    `cells` lists each cell's `points` in basix's order for an equispaced Lagrange simplex of
    `order`, vertices first. On a periodic mesh `joined` gives the point that stands for each
    point. `boundaries` maps names, and tags as strings, to rows of (cell, local facet), and
    `regions` maps them to cells.
    """

    points: Array
    cells: Indices
    dimension: int
    order: int = 1
    joined: Indices | None = None
    boundaries: dict[str, Indices] = field(default_factory=dict)
    regions: dict[str, Indices] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    coarser: "Mesh | None" = None  # the mesh that this one refines
    original: Original | None = None  # the user's dolfinx mesh that this one copies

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

    @property
    def distinct_boundaries(self) -> dict[str, Indices]:
        """Each set of facets once, under all of its names, such as "inlet (7)"."""
        return _distinct(self.boundaries)

    @property
    def distinct_regions(self) -> dict[str, Indices]:
        """Each set of cells once, under all of its names, such as "copper (1)"."""
        return _distinct(self.regions)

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
        blocks = np.array_split(np.arange(len(self.cells)), 1 + len(self.cells) // 20_000)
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
        return origins[:, 0] + np.einsum("nk,nkg->ng", values, nodes), nodes.swapaxes(
            1, 2
        ) @ gradients

    def locate(
        self,
        points: ArrayLike,
        describe: Callable[[int], str] | None = None,
        *,
        strict: bool = True,
    ) -> tuple[Indices, Array]:
        """The cell of each point, and its reference coordinates there.

        A point on a curved boundary that the cells only approximate moves to the nearest point
        of the mesh. One that is further out is an InputError, which names it by
        `describe(index)`; unless `strict` is false, when it moves too.
        """
        return self._locator.locate(points, describe or (lambda i: f"point {i + 1}"), strict)

    def refined(self) -> "Mesh":
        """The same region with every edge halved. Cell c has the children c * 2^dim onwards."""
        return refine(self)

    def to_dolfinx(self, comm: "Comm") -> tuple[Any, Indices]:
        """This mesh shared out over `comm`, and the row of `cells` of each local cell."""
        return to_dolfinx(self, comm)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self)

    def _nodes(self, cells: Indices | slice) -> tuple[Array, Array]:
        # Measured from each cell's first vertex, so that a far origin costs no digits.
        nodes = self.points[self.cells[cells]]
        return nodes[:, :1], nodes - nodes[:, :1]


def _distinct(groups: dict[str, Indices]) -> dict[str, Indices]:
    names: dict[bytes, list[str]] = {}
    for name in sorted(groups, key=str.isdigit):
        names.setdefault(groups[name].tobytes(), []).append(name)
    return {
        first + (f" ({', '.join(others)})" if others else ""): groups[first]
        for first, *others in names.values()
    }
