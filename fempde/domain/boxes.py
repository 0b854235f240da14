"""Meshes of intervals, rectangles and boxes, periodic along any of their axes."""

from itertools import permutations
from math import factorial, prod

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.limits import MOST_CELLS, check_size
from fempde.domain.mesh import Mesh
from fempde.domain.simplex import facet_vertices

SIDES = (("left", "right"), ("bottom", "top"), ("back", "front"))


def box_counts(bounds: Array, periodic: tuple[bool, ...], cells: int) -> list[int]:
    """How many cells lie along each axis, given how many lie along the longest."""
    if cells > MOST_CELLS:
        check_size(cells, "the box")
    lengths = bounds[:, 1] - bounds[:, 0]
    # The nudge makes a half round the same way in any units.
    counts = [
        max(round(cells * (length / lengths.max()) + 1e-6), 3 if wraps else 1)
        for length, wraps in zip(lengths, periodic)
    ]
    check_size(prod(counts) * factorial(len(counts)), f"a box of {cells} cells a side")
    return counts


def box_mesh(bounds: Array, periodic: tuple[bool, ...], cells: int) -> Mesh:
    """Each brick is cut into one simplex for each path along its edges to the far corner."""
    counts, dimension = np.array(box_counts(bounds, periodic, cells)), len(bounds)
    strides = np.cumprod([1, *(counts[:-1] + 1)])
    grid = np.indices(tuple(counts[::-1] + 1)).reshape(dimension, -1)[::-1].T
    axes = [np.linspace(low, high, count + 1) for (low, high), count in zip(bounds, counts)]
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
