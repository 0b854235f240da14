"""Uniform refinement. The children of a curved cell fill exactly that cell."""

from functools import cache

import numpy as np

from fempde.arrays import Indices
from fempde.domain.geometry import Geometry
from fempde.domain.limits import check_size
from fempde.domain.simplex import facet_vertices, node_weights, opposite_vertices
from fempde.domain.topology import join_nodes, number_nodes

# A child is named by its corners: "01" is halfway between the parent's vertices 0 and 1.
# Cutting the corners off a tetrahedron leaves an octahedron, with three diagonals to split along.
_TIPS = "00 01 02 03, 01 11 12 13, 02 12 22 23, 03 13 23 33, "
_PATTERNS = {
    1: ["00 01, 01 11"],
    2: ["00 01 02, 01 11 12, 02 12 22, 01 12 02"],
    3: [
        _TIPS + "01 23 02 03, 01 23 03 13, 01 23 13 12, 01 23 12 02",
        _TIPS + "02 13 01 03, 02 13 03 23, 02 13 23 12, 02 13 12 01",
        _TIPS + "03 12 01 02, 03 12 02 23, 03 12 23 13, 03 12 13 01",
    ],
}
_DIAGONALS = np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])


def refine(mesh: Geometry) -> Geometry:
    count, children = len(mesh.cells), 2**mesh.dimension
    check_size(count * children, "the refined mesh")
    lattice, child_nodes, _ = _tables(mesh.dimension, mesh.order)
    first, nodes = number_nodes(mesh.vertices, lattice)
    positions = mesh.map(lattice[:, 1:] / (2 * mesh.order))[0]
    cells = nodes[np.arange(count)[:, None, None], child_nodes[_patterns(mesh, mesh.vertices)]]
    periodic = mesh.joined is not None
    return Geometry(
        points=positions.reshape(-1, positions.shape[-1])[first],
        cells=cells.reshape(count * children, -1),
        dimension=mesh.dimension,
        order=mesh.order,
        joined=join_nodes(mesh.joined_vertices, lattice, first, nodes) if periodic else None,
    )


def child_facets(mesh: Geometry, facets: Indices) -> Indices:
    """The rows of (cell, local facet) in the refined mesh that cover these of `mesh`."""
    cell, facet = facets.T
    pieces = _tables(mesh.dimension, mesh.order)[2][_patterns(mesh, mesh.vertices[cell]), facet]
    pieces[..., 0] += 2**mesh.dimension * cell[:, None]
    return pieces.reshape(-1, 2)


def _patterns(mesh: Geometry, vertices: Indices) -> Indices:
    """How each cell is cut. The shortest diagonal keeps tetrahedra from flattening."""
    if mesh.dimension < 3:
        return np.zeros(len(vertices), dtype=int)
    return np.linalg.norm(_DIAGONALS @ mesh.points[vertices], axis=2).argmin(axis=1)


@cache
def _tables(dimension: int, order: int) -> tuple[Indices, Indices, Indices]:
    """The children's nodes in the parent, and two tables with one entry for each pattern.

    They give each child's nodes, and the (child, facet) pairs that cover each parent facet.
    """
    ends = [
        [[list(map(int, corner)) for corner in child.split()] for child in pattern.split(",")]
        for pattern in _PATTERNS[dimension]
    ]
    corners = np.eye(dimension + 1, dtype=int)[np.array(ends)].sum(axis=-2)
    weights = node_weights(dimension, order) @ corners
    lattice, nodes = np.unique(weights.reshape(-1, dimension + 1), axis=0, return_inverse=True)
    reach = corners[:, :, facet_vertices(dimension)].sum(axis=-2)
    facets = [
        [np.argwhere(pattern[..., vertex] == 0) for vertex in opposite_vertices(dimension)]
        for pattern in reach
    ]
    return lattice, nodes.reshape(weights.shape[:-1]), np.array(facets)
