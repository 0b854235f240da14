"""Reads XDMF files.

meshio takes only files of one grid, where dolfinx and FEniCS write tags as a second. dolfinx takes
no grid of mixed cells.
"""

from math import prod
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from fempde.domain.limits import MOST_LISTED, check_size
from fempde.domain.vtk_cells import Cells, Grid, cell_kind
from fempde.errors import InputError


def read_xdmf(path: Path) -> list[Grid]:
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path}, line {error.position[0]}: not XDMF ({error})") from None
    grids = []
    try:
        _follow_references(root)
        for grid in root.iter("Grid"):
            if grid.find("Topology") is not None:
                files = [path]
                blocks, points = _cells(grid, files), _points(grid, files)
                grids.append(Grid(points, blocks, tuple(files)))
    except InputError:
        raise
    except (ValueError, KeyError, IndexError, OSError, SyntaxError) as error:
        raise InputError(f"{path}: {error}") from None
    if not grids:
        raise InputError(f"{path}: it has no grid with a topology")
    return grids


def _follow_references(root: Element) -> None:
    """Give each element with a Reference the content of the one that its XPath names."""
    for element in root.findall(".//*[@Reference]"):
        reference = element.attrib["Reference"]
        xpath = ((element.text or "") if reference == "XML" else reference).strip()
        target = root.find("." + xpath.removeprefix("/Xdmf"))
        if (
            target is None
            or any(each is element for each in target.iter())
            or target.find(".//Grid") is not None
        ):
            raise ValueError(f"the reference {xpath} leads nowhere")
        element.attrib, element.text, element[:] = target.attrib, target.text, list(target)


def _points(grid: Element, files: list[Path]) -> np.ndarray | None:
    if (geometry := grid.find("Geometry")) is None:
        return None
    layout = geometry.get("GeometryType", geometry.get("Type", "XYZ")).upper()
    if layout in ("X_Y", "X_Y_Z"):
        return np.column_stack([_values(item, files) for item in geometry.findall("DataItem")])
    if layout not in ("X", "XY", "XYZ"):
        raise ValueError(f"a geometry of the type {layout} is not supported")
    return _values(geometry.find("DataItem"), files).reshape(-1, len(layout))


def _cells(grid: Element, files: list[Path]) -> list[Cells]:
    topology = grid.findall("Topology")[0]
    name = topology.get("TopologyType", topology.get("Type", "")).lower()
    check_size(int(topology.get("NumberOfElements", 0)), str(files[0]), MOST_LISTED)
    if name != "mixed":
        kind, count = cell_kind(name, int(topology.get("NodesPerElement", 0)), files[0])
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

    from meshio.xdmf.common import xdmf_idx_to_meshio_type

    kinds: dict[tuple[int, int], tuple[str, int]] = {}
    # Each cell is its type's code, then for points and lines their number, then its nodes.
    starts: dict[tuple[str, int], list[tuple[int, int]]] = {}
    stream, at, cell = nodes.tolist(), 0, 0
    while at < len(stream):
        code, counted = stream[at], stream[at] in (1, 2)
        key = code, stream[at + 1] if counted else 0
        if key not in kinds:
            kinds[key] = cell_kind(xdmf_idx_to_meshio_type.get(code, str(code)), key[1], files[0])
        kind, count = kinds[key]
        starts.setdefault((kind, count), []).append((cell, at + 1 + counted))
        at, cell = at + 1 + counted + count, cell + 1
    blocks: list[Cells] = []
    for (kind, count), places in starts.items():
        cells, first = np.transpose(places)
        own = {name: values[cells] for name, values in data.items()}
        blocks.append((kind, nodes[first[:, None] + np.arange(count)], own))
    return blocks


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
            check_size(store[dataset].size, f"{files[-1]}, {dataset}", 4 * MOST_LISTED, "numbers")
            values = np.ravel(store[dataset])
    else:
        raise ValueError(f"data in the format {storage} are not supported; use XML or HDF")
    stated = item.get("Dimensions", str(values.size))
    if values.size != prod(map(int, stated.split())):
        raise ValueError(f"a DataItem of the dimensions {stated} holds {values.size} numbers")
    return values
