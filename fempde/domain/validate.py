"""Faults of a supplied mesh that would otherwise surface as wrong numbers."""

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.geometry import Geometry
from fempde.domain.listing import Block
from fempde.domain.mesh import Mesh
from fempde.domain.nearest import Nearest
from fempde.domain.topology import components, facing
from fempde.errors import InputError

_GAP = 1e-4  # of a cell's height; parts that are closer than this were meant to touch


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
            place = _written(mesh.points[mesh.vertices[cell]].mean(axis=0))
            raise InputError(f"{source}: cell {numbers[cell]}, near ({place}), {fault}")

    edges = simplex.edge_vectors(mesh.points[mesh.vertices])
    lengths = np.linalg.norm(edges, axis=1)
    # Compared with what rounding leaves of a flat cell, so that stretched cells pass.
    rounding = 1e-13 * lengths.max(axis=1) + 1e-15 * np.abs(mesh.bounds).max()
    base = np.sort(lengths, axis=1)[:, 1:].prod(axis=1)
    size = ("length", "area", "volume")[mesh.dimension - 1]
    refuse(simplex.volume_factor(edges) <= rounding * base, f"is degenerate: it has no {size}")
    if mesh.order > 1:
        folded = least_jacobian(mesh) <= 0
        refuse(folded, "is so curved that it turns inside out; refine or optimise the mesh there")


def least_jacobian(mesh: Geometry) -> Array:
    """Each cell's least Jacobian determinant, over that of the straight cell."""
    samples = simplex.lagrange(simplex.KINDS[mesh.dimension], mesh.order + 1).points
    samples = 0.98 * samples + 0.02 * samples.mean(axis=0)  # a corner may be a straight angle
    inverses = simplex.left_inverse(simplex.edge_vectors(mesh.points[mesh.vertices]))
    ratios = [np.linalg.det(inverses @ mesh.map(sample[None])[1][:, 0]) for sample in samples]
    return np.min(ratios, axis=0)


def check_contacts(mesh: Mesh, source: str) -> list[str]:
    """Refuse cells that touch or overlap without being joined, since nothing would flow there.

    A slit inside one piece is taken to be meant if it has a name. Gives the notes on what passes.
    """
    other = facing(mesh.joined_vertices)
    links = np.column_stack([np.arange(len(other)), other])[other >= 0] // (mesh.dimension + 1)
    pieces = components(len(mesh.cells), links)
    notes = [f"The mesh is in {pieces.max() + 1} pieces, and nothing diffuses between them."]
    if len(mesh.exterior):
        cells, key = mesh.exterior[:, 0], [mesh.dimension + 1, 1]
        among = np.arange(len(pieces)) if pieces.any() else np.unique(cells)
        places, beyond = _cells_beyond(mesh, among)
        named = np.vstack([mesh.exterior[:0], *mesh.boundaries.values()])
        slit = (pieces[beyond] == pieces[cells]) & np.isin(mesh.exterior @ key, named @ key)
        if (loose := (beyond >= 0) & ~slit).any():
            raise InputError(
                f"{source}: cells touch or overlap near ({_written(places[loose.argmax()])}) "
                "without sharing their nodes, so nothing would diffuse between them. Fuse the "
                "parts (in gmsh, BooleanFragments or Coherence), or if this is a slit, name it "
                "as a boundary"
            )
        if (beyond >= 0).any():
            return [*notes[: pieces.max()], "The mesh has a slit, across which nothing diffuses."]
    return notes[: pieces.max()]


def _cells_beyond(mesh: Mesh, among: Indices) -> tuple[Array, Indices]:
    """The middle of each exterior facet, and which of some cells lies just beyond it, or -1."""
    cell, facet = mesh.exterior.T
    corners = np.eye(mesh.dimension + 1)[:, 1:]
    middles = corners[simplex.facet_vertices(mesh.dimension)].mean(axis=1)[facet]
    x, jacobian = mesh.map_each(cell, middles)
    # The gradient of the barycentric coordinate of the opposite vertex points straight inwards.
    gradients = np.vstack([-np.ones(mesh.dimension), corners[1:]])
    opposite = gradients[simplex.opposite_vertices(mesh.dimension)[facet]]
    inward = np.einsum("nd,ndg->ng", opposite, simplex.left_inverse(jacobian))
    steps = _GAP / np.linalg.norm(inward, axis=1)
    nearest = Nearest(Geometry(mesh.points, mesh.cells[among], mesh.dimension, mesh.order))
    found, _, distances = nearest.search(x - inward * (steps**2 / _GAP)[:, None], 2 * steps)
    touching = (distances < steps / 2) & (among[found] != cell) & (steps > 10 * nearest.rounding)
    return x, np.where(touching, among[found], -1)


def _written(point: Array) -> str:
    return ", ".join(f"{x:.6g}" for x in point)
