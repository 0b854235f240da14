"""The reference simplex, and the geometry of many straight simplices at once."""

from functools import cache
from typing import Any

import numpy as np

from fempde.arrays import Array, Indices

KINDS = ("point", "interval", "triangle", "tetrahedron")


@cache
def lagrange(kind: str, order: int) -> Any:
    """basix's equispaced Lagrange element."""
    import basix

    return basix.create_element(
        basix.ElementFamily.P, basix.CellType[kind], order, basix.LagrangeVariant.equispaced
    )


def barycentric(reference: Array) -> Array:
    return np.concatenate([1 - reference.sum(axis=-1, keepdims=True), reference], axis=-1)


def node_weights(dimension: int, order: int) -> Indices:
    """Barycentric coordinates of the nodes, times the order, which makes them whole numbers."""
    return np.rint(order * barycentric(lagrange(KINDS[dimension], order).points)).astype(np.int64)


def shape_functions(dimension: int, order: int, reference: Array) -> tuple[Array, Array]:
    """Values (points, nodes) and gradients (points, nodes, dimension)."""
    table = lagrange(KINDS[dimension], order).tabulate(1, np.ascontiguousarray(reference))[..., 0]
    return table[0], np.moveaxis(table[1:], 0, -1)


@cache
def opposite_vertices(dimension: int) -> Indices:
    """The vertex that each facet lacks. basix numbers an interval's facets the other way round."""
    return np.array([1, 0]) if dimension == 1 else np.arange(dimension + 1)


@cache
def facet_vertices(dimension: int) -> Indices:
    """The vertices of each facet, in basix's order."""
    vertices = np.arange(dimension + 1)
    return np.array([np.delete(vertices, lacking) for lacking in opposite_vertices(dimension)])


def edge_vectors(corners: Array) -> Array:
    """The Jacobians (n, gdim, k) of simplices with these corners (n, k + 1, gdim)."""
    return (corners[:, 1:] - corners[:, :1]).swapaxes(1, 2)


def volume_factor(jacobian: Array) -> Array:
    """How much each Jacobian (..., gdim, dimension) magnifies length, area or volume."""
    gdim, dimension = jacobian.shape[-2:]
    if gdim == dimension:
        return np.abs(np.linalg.det(jacobian))
    if dimension == 1:
        return np.linalg.norm(jacobian[..., 0], axis=-1)
    return np.linalg.norm(np.cross(jacobian[..., 0], jacobian[..., 1]), axis=-1)


def left_inverse(jacobian: Array) -> Array:
    """The map from a displacement to the reference coordinates of its tangential part."""
    gdim, dimension = jacobian.shape[-2:]
    transpose = jacobian.swapaxes(-1, -2)
    if dimension == 1:
        return transpose / (transpose @ jacobian)
    if gdim == dimension:
        return np.linalg.inv(jacobian)
    return np.linalg.solve(transpose @ jacobian, transpose)


def nearest_weights(corners: Array, points: Array) -> Array:
    """Barycentric coordinates of the point of each simplex that is nearest to its own point."""
    count = corners.shape[1]
    if count == 1:
        return np.ones((len(points), 1))
    offsets = points - corners[:, 0]
    free = barycentric(np.einsum("ndg,ng->nd", left_inverse(edge_vectors(corners)), offsets))
    weights, least = free.copy(), np.full(len(points), np.inf)
    # From outside, the nearest point lies on one of the facets that the point is beyond.
    for vertex in range(count):
        beyond = np.flatnonzero(free[:, vertex] < 0)
        if beyond.size:
            facet = np.delete(corners[beyond], vertex, axis=1)
            on_facet = nearest_weights(facet, points[beyond])
            gaps = np.einsum("nk,nkg->ng", on_facet, facet - points[beyond, None])
            squares = np.einsum("ng,ng->n", gaps, gaps)
            better = squares < least[beyond]
            least[beyond[better]] = squares[better]
            weights[beyond[better]] = np.insert(on_facet[better], vertex, 0, axis=1)
    return weights
