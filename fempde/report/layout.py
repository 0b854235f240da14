"""Lagrange fields as plain arrays, which keep their meaning however dolfinx numbers its dofs."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.boxes import box_mesh
from fempde.domain.mesh import Mesh
from fempde.domain.topology import number_nodes

if TYPE_CHECKING:
    from fempde.pde.space import Space


@dataclass(frozen=True, eq=False)
class Layout:
    """On cell c of `mesh`, shape function i has the coefficient field[dofs[c, i]]."""

    mesh: Mesh
    element: Any  # of basix
    dofs: Indices

    @classmethod
    def of(cls, space: Space) -> Layout:
        """The space must be whole on this rank."""
        return cls(space.mesh, space.element, space.dofs[np.argsort(space.cells)])

    @classmethod
    def of_function(cls, function: Any) -> Layout:
        """The function must be whole on this rank."""
        from fempde.domain.domain import Domain

        space = function.function_space
        mesh = Domain.from_dolfinx(space.mesh).mesh()
        _, rows = mesh.to_dolfinx(space.mesh.comm)
        return cls(mesh, space.element.basix_element, space.dofmap.list[np.argsort(rows)])

    @property
    def detail(self) -> int:
        """The parts into which an edge must be cut to show every node of field and geometry."""
        return max(self.element.degree, self.mesh.order)

    def evaluate(self, fields: Array, pieces: Pieces) -> Array:
        """Fields (..., dofs) at the points of the pieces."""
        table = self.element.tabulate(0, np.ascontiguousarray(pieces.reference))[0, ..., 0]
        return np.einsum("...ni,ni->...n", fields[..., self.dofs[pieces.cells]], table)


@dataclass(frozen=True, eq=False)
class Pieces:
    """Small straight simplices. Each of the `points` is `reference` in one of a mesh's `cells`."""

    points: Array
    simplices: Indices
    cells: Indices = field(repr=False)
    reference: Array = field(repr=False)


def subdivide(mesh: Mesh, parts: int, cells: Indices | None = None) -> Pieces:
    """Cuts every edge into `parts`. Neighbours share points, except across a periodic seam."""
    cells = np.arange(len(mesh.cells)) if cells is None else cells
    weights, simplices = lattice(mesh.dimension, parts)
    first, numbers = number_nodes(mesh.vertices[cells], weights)
    owner, node = np.divmod(first, len(weights))
    reference = weights[:, 1:] / parts
    points = mesh.map(reference, cells)[0][owner, node]
    joined = numbers[:, simplices].reshape(-1, mesh.dimension + 1)
    return Pieces(points, joined, cells[owner], reference[node])


@cache
def lattice(dimension: int, parts: int) -> tuple[Indices, Indices]:
    """Whole-number barycentric weights of evenly spaced nodes, and the simplices between them.

    The corner x >= y >= z of a meshed cube is itself a simplex, and is cut up in the right way.
    """
    cube = box_mesh(np.array([[0.0, parts]] * dimension), (False,) * dimension, parts)
    ends = np.pad(np.rint(cube.points).astype(int), ((0, 0), (1, 1)), constant_values=(parts, 0))
    weights = -np.diff(ends)
    inside = (weights >= 0).all(axis=1)
    simplices = cube.cells[inside[cube.cells].all(axis=1)]
    return weights[inside], (np.cumsum(inside) - 1)[simplices]


def upright(points: Array, simplices: Indices) -> Indices:
    """The simplices, turned over where their volume is negative."""
    if simplices.shape[1] != points.shape[1] + 1:
        return simplices
    negative = np.linalg.det(simplex.edge_vectors(points[simplices])) < 0
    swapped = simplices[:, [1, 0, *range(2, simplices.shape[1])]]
    return np.where(negative[:, None], swapped, simplices)
