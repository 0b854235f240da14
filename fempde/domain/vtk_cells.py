"""Cells in the node order of VTK, which XDMF shares."""

import re
from pathlib import Path

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.listing import Block, Listing, groups_by_tag
from fempde.domain.simplex import lagrange
from fempde.errors import InputError

type Cells = tuple[str, Indices, dict[str, np.ndarray]]  # kind, nodes, and data by name

DIMENSIONS = {
    "point": 0,
    "interval": 1,
    "triangle": 2,
    "quadrilateral": 2,
    "tetrahedron": 3,
    "hexahedron": 3,
    "prism": 3,
    "pyramid": 3,
}
CORNERS = dict(zip(DIMENSIONS, (1, 2, 3, 4, 4, 8, 6, 5)))
_SERENDIPITY = (("quadrilateral", 8), ("hexahedron", 20))
_TAG_NAMES = re.compile("physical|material|region|subdomain|marker|tags", re.I)
_MOST_TAGS = 1000  # an array with more values numbers the cells, and does not group them


def vtk_block(kind: str, nodes: Indices, first_number: int, source: str) -> Block:
    from dolfinx.cpp.io import perm_vtk
    from dolfinx.mesh import CellType

    count = nodes.shape[1]
    orders = (1,) if kind in ("prism", "pyramid") else range(1, 9 if kind != "hexahedron" else 3)
    order = next((order for order in orders if lagrange(kind, order).dim >= count), None)
    if order is None or not (lagrange(kind, order).dim == count or (kind, count) in _SERENDIPITY):
        raise InputError(f"{source}: a {kind} of {count} nodes is not supported")
    # perm_vtk lists, for each of basix's nodes, its place in VTK's order.
    points = lagrange(kind, order).points
    reference = points[np.argsort(perm_vtk(CellType[kind], len(points)))[:count]]
    numbers = first_number + np.arange(len(nodes))
    return Block(kind, order, nodes.astype(np.int64), reference, numbers)


def vtk_listing(
    points: Array, blocks: list[Cells], source: str, files: tuple[Path, ...]
) -> Listing:
    """Cells of the highest dimension are the mesh. Those one lower, with tags, are its groups."""
    dimension = max((DIMENSIONS[kind] for kind, _, _ in blocks), default=0)
    cells, facets, regions, number = [], [], [], 1
    for kind, nodes, data in blocks:
        tags = _tags(data, len(nodes))
        if DIMENSIONS[kind] == dimension > 0:
            cells.append(vtk_block(kind, nodes, number, source))
            if tags is not None:
                regions.append((cells[-1].numbers, tags))
        elif DIMENSIONS[kind] == dimension - 1 and tags is not None:
            facets.append((nodes[:, : CORNERS[kind]], tags))
        number += len(nodes)
    points = np.asarray(points, dtype=float)
    return Listing(points, cells, groups_by_tag(facets), groups_by_tag(regions), files=files)


def _tags(data: dict[str, np.ndarray], count: int) -> np.ndarray | None:
    """The array of one whole number a cell whose name is that of tags, or else the first."""
    for name in sorted(data, key=lambda name: not _TAG_NAMES.search(name)):
        values = data[name]
        whole = values.size == count and np.isfinite(values).all() and not (values % 1).any()
        if whole and not name.startswith("vtk") and len(np.unique(values)) <= _MOST_TAGS:
            return values
    return None
