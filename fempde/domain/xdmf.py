"""Reads XDMF files. meshio takes only those of one grid, and dolfinx writes tags as a second."""

from math import prod
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from fempde.domain.limits import MOST_CELLS, check_size
from fempde.domain.listing import Listing
from fempde.domain.vtk_cells import CORNERS, DIMENSIONS, Cells, vtk_listing
from fempde.errors import InputError

_KINDS = {name: name for name in CORNERS} | {
    "polyvertex": "point",
    "polyline": "interval",
    "edge": "interval",
    "tri": "triangle",
    "quad": "quadrilateral",
    "tet": "tetrahedron",
    "hex": "hexahedron",
    "wedge": "prism",
}
_MIXED = {
    1: "polyvertex",
    2: "polyline",
    4: "triangle",
    5: "quadrilateral",
    6: "tetrahedron",
    7: "pyramid",
    8: "wedge",
    9: "hexahedron",
    34: "edge_3",
    35: "quadrilateral_9",
    36: "triangle_6",
    37: "quadrilateral_8",
    38: "tetrahedron_10",
    48: "hexahedron_20",
    50: "hexahedron_27",
}


def read_xdmf(path: Path) -> Listing:
    """The first grid of the highest dimension, with the tags of every grid of its facets."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}, line {error.position[0]}: not XDMF ({error})") from None
    files = [path]
    grids = [grid for grid in root.iter("Grid") if grid.find("Topology") is not None]
    try:
        listed = [(grid, _cells(grid, files)) for grid in grids]
        placed = [(grid, blocks) for grid, blocks in listed if grid.find("Geometry") is not None]
        if not placed:
            raise ValueError("it has no grid with a topology and a geometry")
        main, blocks = max(placed, key=lambda pair: _dimension(pair[1]))
        points = _points(main, files)
        for grid, facets in listed:
            if _dimension(facets) == _dimension(blocks) - 1 and (
                grid.find("Geometry") is None or np.array_equal(_points(grid, files), points)
            ):
                blocks = blocks + facets
    except InputError:
        raise
    except (ValueError, KeyError, IndexError, OSError) as error:
        raise InputError(f"{path}: {error}") from None
    return vtk_listing(points, blocks, str(path), tuple(dict.fromkeys(files)))


def _dimension(blocks: list[Cells]) -> int:
    return max((DIMENSIONS[kind] for kind, _, _ in blocks), default=0)


def _points(grid: Element, files: list[Path]) -> np.ndarray:
    geometry = grid.findall("Geometry")[0]
    layout = geometry.get("GeometryType", geometry.get("Type", "XYZ")).upper()
    if layout in ("X_Y", "X_Y_Z"):
        return np.column_stack([_values(item, files) for item in geometry.findall("DataItem")])
    if layout not in ("X", "XY", "XYZ"):
        raise ValueError(f"a geometry of the type {layout} is not supported")
    return _values(geometry.find("DataItem"), files).reshape(-1, len(layout))


def _cells(grid: Element, files: list[Path]) -> list[Cells]:
    topology = grid.findall("Topology")[0]
    name = topology.get("TopologyType", topology.get("Type", "")).lower()
    check_size(int(topology.get("NumberOfElements", 0)), str(files[0]))
    if name != "mixed":
        kind, count = _kind(name, int(topology.get("NodesPerElement", 0)))
    nodes = _values(topology.find("DataItem"), files).astype(np.int64)
    nodes -= int(topology.get("BaseOffset", 0))
    data = {
        attribute.get("Name", ""): _values(attribute.find("DataItem"), files)
        for attribute in grid.findall("Attribute")
        if attribute.get("Center") == "Cell"
        and attribute.get("AttributeType", "Scalar") == "Scalar"
    }
    if name != "mixed":
        return [(kind, nodes.reshape(-1, count), data)]

    # Each cell is its type's code, then for points and lines their number, then its nodes.
    starts: dict[tuple[str, int], list[tuple[int, int]]] = {}
    stream, at, cell = nodes.tolist(), 0, 0
    while at < len(stream):
        code, counted = stream[at], stream[at] in (1, 2)
        kind, count = _kind(_MIXED.get(code, f"code {code}"), stream[at + 1] if counted else 0)
        starts.setdefault((kind, count), []).append((cell, at + 1 + counted))
        at, cell = at + 1 + counted + count, cell + 1
    blocks: list[Cells] = []
    for (kind, count), places in starts.items():
        cells, first = np.transpose(places)
        own = {name: values[cells] for name, values in data.items()}
        blocks.append((kind, nodes[first[:, None] + np.arange(count)], own))
    return blocks


def _kind(name: str, stated_count: int) -> tuple[str, int]:
    family, _, count = name.partition("_")
    if family not in _KINDS or stated_count < 0:
        raise ValueError(f"cells of the kind {name!r} are not supported")
    return _KINDS[family], int(count or stated_count or CORNERS[_KINDS[family]])


def _values(item: Element | None, files: list[Path]) -> np.ndarray:
    """The numbers of a DataItem, flat. A file that holds them is added to `files`."""
    if item is None or not (item.text or "").strip():
        raise ValueError("a DataItem is missing or empty")
    text, storage = (item.text or "").strip(), item.get("Format", "XML").upper()
    if storage == "XML":
        values = np.array(text.split(), dtype=float)
    elif storage == "HDF":
        import h5py

        name, _, dataset = text.rpartition(":")
        files.append(files[0].parent / name)
        if not files[-1].is_file():
            raise ValueError(f"its data are in {files[-1]}, which is missing")
        with h5py.File(files[-1], "r") as store:
            if not isinstance(store.get(dataset), h5py.Dataset):
                raise ValueError(f"{files[-1]} has no data set {dataset}")
            if store[dataset].size > 30 * MOST_CELLS:
                raise ValueError(f"{dataset} is too large for the limit of {MOST_CELLS:,} cells")
            values = np.ravel(store[dataset])
    else:
        raise ValueError(f"data in the format {storage} are not supported; use XML or HDF")
    stated = item.get("Dimensions", str(values.size))
    if values.size != prod(map(int, stated.split())):
        raise ValueError(f"a DataItem of the dimensions {stated} holds {values.size} numbers")
    return values
