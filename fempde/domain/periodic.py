"""Periodic meshes: their periods, and whether joining their seams leaves a valid mesh."""

from collections.abc import Sequence

import numpy as np

from fempde.arrays import Array
from fempde.domain.geometry import Geometry
from fempde.domain.topology import all_edges, all_facets, facing, label_sets


def periods(mesh: Geometry) -> Array:
    """Independent translations (k, gdim) that carry one side of a seam onto the other."""
    basis = np.empty((0, mesh.points.shape[1]))
    if mesh.joined is None:
        return basis
    other = facing(mesh.joined_vertices)
    seam = np.flatnonzero((other >= 0) & (facing(mesh.vertices) < 0))
    sides = all_facets(mesh.vertices)[[seam, other[seam]]]
    sides = np.take_along_axis(sides, np.argsort(mesh.joined[sides]), axis=-1)
    shifts = mesh.points[sides[0]] - mesh.points[sides[1]]
    small = 1e-6 * np.linalg.norm(shifts[:, 0], axis=1)
    translated = np.ptp(shifts, axis=1).max(axis=1) < small  # the others are turned
    shifts, small = shifts[translated, 0], small[translated]
    while True:
        across = shifts - shifts @ np.linalg.pinv(basis) @ basis
        shifts, small = (each[np.linalg.norm(across, axis=1) > small] for each in (shifts, small))
        if len(shifts) == 0:
            return basis
        basis = np.vstack([basis, shifts[np.linalg.norm(shifts, axis=1).argmin()]])


def too_coarse(mesh: Geometry, turns: Sequence[Array] | None = None) -> bool:
    """Whether joining gives different edges, facets or cells the same vertices.

    That happens under three cells a period. `turns` are the rotations of the seams, if known.
    """
    vertices = mesh.joined_vertices
    sharing = [np.bincount(label_sets(all_facets(each))[1]) for each in (vertices, mesh.vertices)]
    return bool(
        (np.diff(np.sort(vertices, axis=1)) == 0).any()
        or len(label_sets(vertices)[0]) < len(vertices)
        or sharing[0].max() > sharing[1].max(initial=2)
        or (turns is not None and not _joined_edges_are_copies(mesh, turns))
    )


def _joined_edges_are_copies(mesh: Geometry, turns: Sequence[Array]) -> bool:
    ends, joined = all_edges(mesh.vertices), all_edges(mesh.joined_vertices)
    edges = (mesh.points[ends[:, 1]] - mesh.points[ends[:, 0]]) * np.sign(np.diff(joined))
    first, labels = label_sets(joined)
    images = [np.eye(edges.shape[1]), *turns, *(turn.T for turn in turns)]
    misfits = [np.linalg.norm(edges @ image - edges[first[labels]], axis=1) for image in images]
    return bool((np.min(misfits, axis=0) < 1e-3 * np.linalg.norm(edges, axis=1)).all())
