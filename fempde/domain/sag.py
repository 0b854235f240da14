"""How far the true boundary or surface may lie from the flat facets that stand for it.

A chord of length h sags below an arc of curvature k by k h^2 s (1 - s) / 2 at the fraction s
of its length. The curvature is read from the angles between neighbouring facets.
"""

from itertools import combinations

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.geometry import Geometry
from fempde.domain.topology import all_edges, all_facets, facing, label_sets

_CORNER = np.radians(55)  # a sharper bend is taken to be meant


def edge_curvatures(mesh: Geometry) -> Array:
    """For each edge of each cell, the curvature of the surface or convex boundary it lies on."""
    patches = []
    if mesh.points.shape[1] > mesh.dimension:
        patches.append((mesh.vertices, _curvatures(mesh.points, mesh.vertices, None)))
    if mesh.dimension > 1 and len(mesh.exterior):
        cell, facet = mesh.exterior.T
        facets = mesh.facet_vertices(mesh.exterior)
        inward = _altitudes(mesh.points[mesh.vertices[cell]])[np.arange(len(cell)), facet]
        patches.append((facets, _curvatures(mesh.points, facets, inward)))
    edges = [all_edges(each) for each in (mesh.vertices, *(pieces for pieces, _ in patches))]
    first, labels = label_sets(np.concatenate(edges))
    of_cells, *of_patches = np.split(labels, np.cumsum([len(each) for each in edges])[:-1])
    curvatures = np.zeros(len(first))
    for of_patch, (pieces, values) in zip(of_patches, patches):
        np.maximum.at(curvatures, of_patch, np.repeat(values, len(of_patch) // len(pieces)))
    return curvatures[of_cells].reshape(len(mesh.cells), -1)


def sag(corners: Array, reference: Array, curvatures: Array) -> Array:
    """Twice the expected gap at a point of each cell, since the curvature is only estimated."""
    first, second = np.transpose(list(combinations(range(corners.shape[1]), 2)))
    weights = simplex.barycentric(reference)
    squares = ((corners[:, first] - corners[:, second]) ** 2).sum(axis=2)
    return (curvatures * squares * weights[:, first] * weights[:, second]).sum(axis=1)


def _curvatures(points: Array, pieces: Indices, inward: Array | None) -> Array:
    """The curvature of each flat piece. Given `inward`, only bends to that side count."""
    count = pieces.shape[1]
    altitudes = _altitudes(points[pieces]).reshape(pieces.size, -1)
    heights = np.linalg.norm(altitudes, axis=1)
    directions, other = altitudes / heights[:, None], facing(pieces)
    bends = directions + directions[other]
    angles = 2 * np.arcsin(np.minimum(np.linalg.norm(bends, axis=1) / 2, 1))
    at_ridges = np.where(
        (other >= 0) & (angles < _CORNER), angles * count / (heights + heights[other]), np.nan
    )
    if inward is not None:
        at_ridges *= (bends * np.repeat(inward, count, axis=0)).sum(axis=1) > 0
    # A flat side that ends in a blunt corner bends at some of its vertices, a curved one at all.
    at_vertices = np.full(len(points), np.nan)
    for vertex in all_facets(pieces).T:
        np.fmax.at(at_vertices, vertex, at_ridges)
    greatest = np.fmax.reduce(at_ridges.reshape(pieces.shape), axis=1)
    return np.nan_to_num(np.minimum(greatest, np.fmin.reduce(at_vertices[pieces], axis=1)))


def _altitudes(corners: Array) -> Array:
    """For each facet of each simplex, the perpendicular from it to the opposite vertex."""
    inverse = simplex.left_inverse(simplex.edge_vectors(corners))
    gradients = np.concatenate([-inverse.sum(axis=1, keepdims=True), inverse], axis=1)
    gradients = gradients[:, simplex.opposite_vertices(corners.shape[1] - 1)]
    return gradients / (gradients**2).sum(axis=2, keepdims=True)
