"""Cuts cells of any kind into simplices that fit together across shared faces.

Every face is cut through its lowest-ranked vertex, and every cell is the cone from its own
lowest-ranked vertex over the faces that do not touch it. Neighbours therefore agree.
"""

from collections.abc import Iterator

import basix
import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.listing import Block
from fempde.domain.simplex import KINDS, lagrange, node_weights
from fempde.errors import InputError

type Piece = tuple[Indices, list[int]]  # some cells, and the corners of a simplex in each

# A quadrilateral's corners run 0, 1, 3, 2 around it. These are its halves, for each diagonal.
_HALVES = np.array([[[0, 1, 3], [0, 3, 2]], [[1, 2, 0], [1, 3, 2]]])


def split(
    block: Block, points: Array, ranks: Indices, order: int, source: str
) -> tuple[Indices, Array, Indices]:
    """The simplices' vertices, the positions of their nodes, and the cell that each came from."""
    corners, reference = block.corners, lagrange(block.kind, 1).points
    pieces: Iterator[Piece]
    if block.kind in KINDS:
        pieces = iter([(np.arange(len(corners)), list(range(block.dimension + 1)))])
    elif block.kind == "quadrilateral":
        pieces = _halves(points[corners])
    else:
        pieces = _cones(block.kind, ranks[corners])

    weights = node_weights(block.dimension, order) / order
    vertices, positions, parents = [], [], []
    for cells, chosen in pieces:
        nodes = points[block.nodes[cells]]
        values = _interpolation(block, weights @ reference[chosen], source)
        vertices.append(corners[cells][:, chosen])
        positions.append(nodes[:, :1] + values @ (nodes - nodes[:, :1]))
        parents.append(cells)
    parent = np.concatenate(parents)
    in_order = np.argsort(parent, kind="stable")
    return np.concatenate(vertices)[in_order], np.concatenate(positions)[in_order], parent[in_order]


def _halves(corners: Array) -> Iterator[Piece]:
    """In two dimensions either diagonal fits: take the shorter, unless it runs outside."""
    x = np.pad(corners, ((0, 0), (0, 0), (0, 3 - corners.shape[2])))[:, _HALVES]
    normals = np.cross(x[..., 1, :] - x[..., 0, :], x[..., 2, :] - x[..., 0, :])
    first, second = normals[:, :, 0], normals[:, :, 1]
    inside = (first * second).sum(axis=2) > 1e-6 * ((first + second) ** 2).sum(axis=2)
    lengths = np.linalg.norm(corners[:, [0, 1]] - corners[:, [3, 2]], axis=2) * [1, 1 + 1e-6]
    diagonals = np.where(inside, lengths, np.inf).argmin(axis=1)
    for diagonal, halves in enumerate(_HALVES):
        for half in halves:
            yield np.flatnonzero(diagonals == diagonal), list(half)


def _cones(kind: str, ranks: Indices) -> Iterator[Piece]:
    apexes = ranks.argmin(axis=1)
    for apex in np.unique(apexes):
        cells = np.flatnonzero(apexes == apex)
        for face in basix.topology(basix.CellType[kind])[2]:
            if apex in face:
                continue
            if len(face) == 3:
                yield cells, [apex, *face]
                continue
            diagonals = np.array([0, 1, 1, 0])[ranks[cells][:, face].argmin(axis=1)]
            for diagonal, halves in enumerate(_HALVES):
                for half in halves:
                    yield cells[diagonals == diagonal], [apex, *np.array(face)[half]]


def _interpolation(block: Block, reference: Array, source: str) -> Array:
    """The matrix from the positions of a cell's nodes to those of these reference points."""
    columns = block.columns_at(reference)
    if np.allclose(block.reference[columns], reference):
        return np.eye(len(block.reference))[columns]
    element, count = lagrange(block.kind, block.order), len(block.reference)
    if (block.kind, count) in (("quadrilateral", 8), ("hexahedron", 20)):
        element = basix.create_element(
            basix.ElementFamily.serendipity,
            basix.CellType[block.kind],
            2,
            basix.LagrangeVariant.legendre,
            basix.DPCVariant.legendre,
        )
    if element.dim != count:
        raise InputError(
            f"{source}: cell {block.numbers[0]} is an incomplete {block.kind} of {count} nodes; "
            "save the mesh with complete cells (in gmsh, Mesh.SecondOrderIncomplete = 0)"
        )
    at_nodes, wanted = (
        element.tabulate(0, np.ascontiguousarray(each))[0, ..., 0]
        for each in (block.reference, reference)
    )
    return wanted @ np.linalg.inv(at_nodes)
