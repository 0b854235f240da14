"""Cells in the node order of VTK, which XDMF shares."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.listing import Block, Listing, groups_by_tag
from fempde.domain.simplex import lagrange
from fempde.domain.topology import matching
from fempde.errors import InputError

type Cells = tuple[str, Indices, dict[str, np.ndarray]]  # kind, nodes, and data by name

_KINDS = {  # the dimension, the number of corners, and the names in XDMF and meshio
    "point": (0, 1, "point|(poly)?vertex"),
    "interval": (1, 2, "interval|(poly)?line|edge|curve"),
    "triangle": (2, 3, "tri(angle)?"),
    "quadrilateral": (2, 4, "quad(rilateral)?"),
    "tetrahedron": (3, 4, "tet(ra(hedron)?)?"),
    "hexahedron": (3, 8, "hex(ahedron)?"),
    "prism": (3, 6, "prism|wedge"),
    "pyramid": (3, 5, "pyramid"),
}
_SERENDIPITY = (("quadrilateral", 8), ("hexahedron", 20))
_TAG_NAMES = re.compile("physical|material|region|subdomain|marker|tags", re.I)
_MOST_TAGS = 1000  # an array with more values numbers the cells, and does not group them


@dataclass(frozen=True, eq=False)
class Grid:
    """Blocks of cells. Without `points` of its own, a grid refers to those of the mesh."""

    points: Array | None
    blocks: list[Cells]
    files: tuple[Path, ...]

    @property
    def dimension(self) -> int:
        return max((_KINDS[kind][0] for kind, _, _ in self.blocks), default=0)


def cell_kind(name: str, stated_count: int, source: Path) -> tuple[str, int]:
    """basix's name for a kind of cell such as "Triangle_6", and its number of nodes."""
    for kind, (_, corners, names) in _KINDS.items():
        if found := re.fullmatch(rf"(?:vtk_lagrange_)?(?:{names})_?(?P<count>\d*)", name.lower()):
            return kind, int(found["count"] or max(stated_count, corners))
    raise InputError(f"{source}: cells of the kind {name!r} are not supported")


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


def vtk_listing(own: list[Grid], extra: list[Grid], source: Path) -> Listing:
    """The first grid of the highest dimension is the mesh, and any grid may tag cells or facets.

    `own` are the grids of the mesh's file, and `extra` those of the files of tags.
    """
    main = max((g for g in own if g.points is not None), key=lambda g: g.dimension, default=None)
    if main is None or main.points is None:
        raise InputError(f"{source}: it has no grid with a topology and a geometry")
    cells, number = [], 1
    for kind, nodes, _ in main.blocks:
        if _KINDS[kind][0] == main.dimension > 0:
            cells.append(vtk_block(kind, nodes, number, str(source)))
        number += len(nodes)

    points = np.asarray(main.points, dtype=float)
    tagged: dict[int, list[tuple[Indices, np.ndarray]]] = {0: [], 1: []}  # by codimension
    for grid in own + extra:
        for kind, nodes, data in grid.blocks:
            codimension, tags = main.dimension - _KINDS[kind][0], _tags(data, len(nodes))
            if codimension in tagged and tags is not None:
                corners = _renumbered(nodes[:, : _KINDS[kind][1]], grid.points, points)
                if corners is not None:
                    tagged[codimension].append((corners, tags))
                elif grid in extra:
                    raise InputError(f"{grid.files[0]}: its points are not those of {source}")
    for path in {grid.files[0] for grid in extra}:
        blocks = [block for grid in extra if grid.files[0] == path for block in grid.blocks]
        if all(_tags(data, len(nodes)) is None for _, nodes, data in blocks):
            raise InputError(f"{path}: it has no tags, which are one whole number for each cell")
    files = tuple(dict.fromkeys(file for grid in own + extra for file in grid.files))
    return Listing(points, cells, groups_by_tag(tagged[1]), groups_by_tag(tagged[0]), files=files)


def _renumbered(corners: Indices, own: Array | None, points: Array) -> Indices | None:
    """Rows of `own` as the rows of `points` that lie in the same places, if all have one."""
    if own is None or np.array_equal(own, points, equal_nan=True):
        return corners
    own, points = (np.pad(np.nan_to_num(x), ((0, 0), (0, 3)))[:, :3] for x in (own, points))
    rows = matching(own, points).take(corners, mode="clip")
    return None if (rows < 0).any() else rows


def _tags(data: dict[str, np.ndarray], count: int) -> np.ndarray | None:
    """The array of one whole number a cell whose name is that of tags, or else the first."""
    for name in sorted(data, key=lambda name: not _TAG_NAMES.search(name)):
        values = data[name]
        whole = values.size == count and np.isfinite(values).all() and not (values % 1).any()
        if whole and not name.startswith("vtk") and len(np.unique(values)) <= _MOST_TAGS:
            return values
    return None
