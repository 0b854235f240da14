"""Which cells share which facets and nodes."""

from itertools import combinations

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.simplex import facet_vertices

_SAME_PLACE = 1e-6  # of the extent; single precision and six typed digits both pass


def set_keys(rows: Indices) -> Indices:
    """One integer a row, equal for rows that hold the same numbers in any order."""
    rows = np.sort(rows, axis=1)
    base = int(rows.max(initial=0)) + 1
    keys = rows[:, 0].astype(np.int64)
    for column in rows.T[1:]:
        if (int(keys.max(initial=0)) + 1) * base >= 2**63:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * base + column
    return keys


def label_sets(rows: Indices) -> tuple[Indices, Indices]:
    """The first row of each distinct set, and the number of each row's set."""
    _, first, labels = np.unique(set_keys(rows), return_index=True, return_inverse=True)
    return first, labels


def all_facets(vertices: Indices) -> Indices:
    """The vertices of every facet of every cell. Facet f of cell c is row c * facets + f."""
    dimension = vertices.shape[1] - 1
    return vertices[:, facet_vertices(dimension)].reshape(-1, dimension)


def all_edges(vertices: Indices) -> Indices:
    """The two ends of every edge of every cell, cell by cell."""
    return vertices[:, list(combinations(range(vertices.shape[1]), 2))].reshape(-1, 2)


def facing(vertices: Indices) -> Indices:
    """For each row of `all_facets`, a row of another cell with the same vertices, or -1."""
    keys = set_keys(all_facets(vertices))
    order = np.argsort(keys, kind="stable")
    shared = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    other = np.full(len(keys), -1)
    other[order[shared + 1]] = order[shared]
    other[order[shared]] = order[shared + 1]
    return other


def number_nodes(vertices: Indices, weights: Indices) -> tuple[Indices, Indices]:
    """Number the nodes at whole-number barycentric `weights`, so that neighbours share theirs.

    Gives the flat place (cell * nodes + node) where each number first occurs, and the numbers.
    """
    codes = vertices[:, None, :].astype(np.int64) * (weights.max() + 1) + weights
    first, labels = label_sets(np.where(weights > 0, codes, 0).reshape(-1, weights.shape[1]))
    return first, labels.reshape(len(vertices), len(weights))


def join_nodes(
    joined_vertices: Indices, weights: Indices, first: Indices, nodes: Indices
) -> Indices:
    """The representative of each node of `number_nodes`, once periodic vertices are joined."""
    representatives, classes = number_nodes(joined_vertices, weights)
    return nodes.ravel()[representatives][classes.ravel()[first]]


def components(count: int, links: Indices) -> Indices:
    """The connected component of each of `count` things, of which `links` lists pairs."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(links), dtype=bool), tuple(links.T)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def matching(points: Array, others: Array) -> Indices:
    """For each point, the row of `others` that lies in the same place, or -1."""
    from scipy.spatial import KDTree

    distances, nearest = KDTree(others).query(points)
    return np.where(distances <= _SAME_PLACE * np.ptp(others, axis=0).max(), nearest, -1)
