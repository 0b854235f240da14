"""Joins the two sides of the seams of a supplied periodic mesh."""

from dataclasses import replace

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.mesh import Mesh
from fempde.domain.periodic import too_coarse
from fempde.domain.topology import components, join_nodes, matching
from fempde.errors import InputError

_MOST_REFINEMENTS = 2  # one cell a period becomes four


def classes_of(count: int, copies: Indices | None) -> Indices:
    """One number for all the copies of a point, a corner's copies of copies included."""
    return np.arange(count) if copies is None or len(copies) == 0 else components(count, copies)


def turns_of(motions: list[Array], mesh: Mesh) -> list[Array]:
    gdim = mesh.points.shape[1]
    return [motion[:gdim, :gdim] for motion in motions]


def joined(mesh: Mesh, classes: Indices) -> Mesh:
    """The periodic mesh in which vertices of one class are one. `classes` is like `vertices`."""
    first = np.unique(mesh.cells, return_index=True)[1]
    weights = simplex.node_weights(mesh.dimension, mesh.order)
    return replace(mesh, joined=join_nodes(classes, weights, first, mesh.cells))


def refined_and_joined(mesh: Mesh, motions: list[Array], source: str) -> Mesh:
    """Refine a mesh that is too coarse to be joined. Its seams are then matched by position."""
    assert mesh.joined is not None
    fine = replace(mesh, joined=None)
    corners, sides = fine.facet_vertices(fine.exterior), {}
    for index, motion in enumerate(motions):
        images = _images(fine, corners, motion)
        on_seam = ((images >= 0) & (mesh.joined[images] == mesh.joined[corners])).all(axis=1)
        sides[str(index)] = fine.exterior[on_seam]
    seams = replace(fine, boundaries=sides)
    for _ in range(_MOST_REFINEMENTS if motions else 0):
        fine, seams, pairs = fine.refined(), seams.refined(), []
        for motion, facets in zip(motions, seams.boundaries.values()):
            vertices = fine.facet_vertices(facets).ravel()
            pairs.append(np.column_stack([vertices, _images(fine, vertices, motion)]))
        copies = np.vstack(pairs)
        classes = classes_of(len(fine.points), copies[copies[:, 1] >= 0])
        whole = joined(fine, classes[fine.vertices])
        closed = not any(len(_exposed(whole, each)) for each in seams.boundaries.values())
        if len(copies) and closed and not too_coarse(whole, turns_of(motions, mesh)):
            exposed = {name: _exposed(whole, each) for name, each in whole.boundaries.items()}
            return replace(whole, boundaries={k: v for k, v in exposed.items() if len(v)})
    raise InputError(
        f"{source}: the periodic mesh is too coarse for its seams to be matched; "
        "give it three cells across each period"
    )


def _images(mesh: Mesh, vertices: Indices, motion: Array) -> Indices:
    """The point to which the motion takes each vertex, or -1."""
    gdim = mesh.points.shape[1]
    moved = mesh.points[vertices.ravel()] @ motion[:gdim, :gdim].T + motion[:gdim, 3]
    return matching(moved, mesh.points).reshape(vertices.shape)


def _exposed(mesh: Mesh, facets: Indices) -> Indices:
    key = [mesh.dimension + 1, 1]
    return facets[np.isin(facets @ key, mesh.exterior @ key)]
