"""Faults of a supplied mesh that would otherwise surface as wrong numbers."""

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.listing import Block
from fempde.domain.mesh import Mesh
from fempde.domain.topology import all_facets
from fempde.errors import InputError


def check_nodes(points: Array, blocks: list[Block], source: str) -> None:
    if points.ndim != 2 or not blocks[0].dimension <= points.shape[1] <= 3:
        raise InputError(f"{source}: points of shape {points.shape} cannot carry its cells")
    sound = (np.abs(points) < 1e50).all(axis=1)
    for block in blocks:
        absent = ((block.nodes < 0) | (block.nodes >= len(points))).any(axis=1)
        if absent.any():
            number = block.numbers[absent.argmax()]
            raise InputError(f"{source}: cell {number} refers to a node that is not listed")
        if not sound[block.nodes].all():
            cell, node = np.argwhere(~sound[block.nodes])[0]
            raise InputError(
                f"{source}: cell {block.numbers[cell]} has a node at "
                f"{tuple(points[block.nodes[cell, node]].tolist())}, which is not a finite position"
            )


def check_cells(mesh: Mesh, numbers: Indices, source: str) -> None:
    """Refuse flat cells, and curved ones that turn inside out."""

    def refuse(bad: np.ndarray, fault: str) -> None:
        if bad.any():
            cell = bad.argmax()
            place = ", ".join(f"{x:.6g}" for x in mesh.points[mesh.vertices[cell]].mean(axis=0))
            raise InputError(f"{source}: cell {numbers[cell]}, near ({place}), {fault}")

    edges = simplex.edge_vectors(mesh.points[mesh.vertices])
    lengths = np.linalg.norm(edges, axis=1)
    # Compared with what rounding leaves of a flat cell, so that stretched cells pass.
    rounding = 1e-13 * lengths.max(axis=1) + 1e-15 * np.abs(mesh.bounds).max()
    base = np.sort(lengths, axis=1)[:, 1:].prod(axis=1)
    size = ("length", "area", "volume")[mesh.dimension - 1]
    refuse(simplex.volume_factor(edges) <= rounding * base, f"is degenerate: it has no {size}")
    if mesh.order > 1:
        samples = simplex.lagrange(simplex.KINDS[mesh.dimension], mesh.order + 1).points
        samples = 0.98 * samples + 0.02 * samples.mean(axis=0)  # a corner may be a straight angle
        inverses, folded = simplex.left_inverse(edges), np.zeros(len(edges), dtype=bool)
        for sample in samples:
            folded |= np.linalg.det(inverses @ mesh.map(sample[None])[1][:, 0]) <= 0
        refuse(folded, "is so curved that it turns inside out; refine or optimise the mesh there")


def loose_pieces(mesh: Mesh) -> list[str]:
    """A note if parts of the mesh touch without sharing nodes, since nothing flows there."""
    cell, facet = mesh.exterior.T
    vertices = np.unique(all_facets(mesh.vertices)[cell * (mesh.dimension + 1) + facet])
    places = np.rint((mesh.points[vertices] - mesh.bounds[:, 0]) * (1e10 / mesh.diameter))
    if doubled := len(places) - len(np.unique(places, axis=0)):
        return [
            f"{doubled} node(s) lie on top of others. "
            "Cells that touch there are not connected, and nothing diffuses between them."
        ]
    return []
