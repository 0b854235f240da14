"""Meshes of intervals, rectangles and boxes, periodic along any of their axes."""

from itertools import permutations
from math import ceil, factorial, prod

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.limits import MOST_CELLS, check_size
from fempde.domain.mesh import Mesh
from fempde.domain.simplex import facet_vertices

SIDES = (("left", "right"), ("bottom", "top"), ("back", "front"))


type Cuts = tuple[tuple[float, ...], ...]  # for each axis, where a mesh line must lie


def box_counts(
    bounds: Array, periodic: tuple[bool, ...], cells: int, cuts: Cuts = ()
) -> list[list[int]]:
    """The cells in each piece of each axis, given how many lie along the longest axis.

    Pieces share an axis's cells by length. A thin one still gets half of an equal share, so that
    more cells refine every layer.
    """
    if cells > MOST_CELLS:
        check_size(cells, "the box")
    longest, counts = np.ptp(bounds, axis=1).max(), []
    for ends, wraps in zip(_piece_ends(bounds, cuts), periodic):
        # The nudge makes a half round the same way in any units.
        shares = [round(cells * (length / longest) + 1e-6) for length in np.diff(ends)]
        least = max(ceil(sum(shares) / (2 * len(shares))), ceil((3 if wraps else 1) / len(shares)))
        counts.append([max(share, least) for share in shares])
    check_size(prod(map(sum, counts)) * factorial(len(counts)), f"a box of {cells} cells a side")
    return counts


def _piece_ends(bounds: Array, cuts: Cuts) -> list[list[float]]:
    return [[low, *inner, high] for (low, high), inner in zip(bounds, cuts or [()] * len(bounds))]


def box_mesh(bounds: Array, periodic: tuple[bool, ...], cells: int, cuts: Cuts = ()) -> Mesh:
    """Each brick is cut into one simplex for each path along its edges to the far corner."""
    axes = [
        np.interp(np.arange(sum(pieces) + 1), np.cumsum([0, *pieces]), ends)
        for ends, pieces in zip(
            _piece_ends(bounds, cuts), box_counts(bounds, periodic, cells, cuts)
        )
    ]
    counts, dimension = np.array([len(axis) - 1 for axis in axes]), len(bounds)
    strides = np.cumprod([1, *(counts[:-1] + 1)])
    grid = np.indices(tuple(counts[::-1] + 1)).reshape(dimension, -1)[::-1].T
    paths = np.array([np.cumsum([0, *steps]) for steps in permutations(strides)])
    bricks = np.flatnonzero((grid < counts).all(axis=1))
    vertices = (bricks[:, None, None] + paths).reshape(-1, dimension + 1)

    boundaries: dict[str, Indices] = {}
    for axis in np.flatnonzero(np.logical_not(periodic)):
        for name, place in zip(SIDES[axis], (0, counts[axis])):
            on_side = (grid[:, axis] == place)[vertices]
            boundaries[name] = np.argwhere(on_side[:, facet_vertices(dimension)].all(axis=2))
    return Mesh(
        points=np.column_stack([axis[index] for axis, index in zip(axes, grid.T)]),
        cells=vertices,
        dimension=dimension,
        joined=np.where(periodic, grid % counts, grid) @ strides if any(periodic) else None,
        boundaries=boundaries,
    )
