"""Fields for ParaView, on straight cells fine enough to show every node.

One route serves every degree, curved cells, surfaces and periodic meshes.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from fempde.arrays import Array
from fempde.report.layout import Layout, subdivide, upright
from fempde.runtime.files import atomic, write_bytes

_CELL_TYPES = {1: "line", 2: "triangle", 3: "tetra"}


def write_fields(path: Path, layout: Layout, fields: Mapping[str, Array]) -> None:
    """A .vtu file with the named fields."""
    _write_grids(layout, [(path, fields)])


def write_series(
    path: Path, layout: Layout, name: str, times: Array, fields: Iterable[Array]
) -> None:
    """A .pvd file that lists one .vtu file for each time, kept in a folder of the same name."""
    parts = [f"{path.stem}/{number:04}.vtu" for number in range(len(times))]
    _write_grids(
        layout, ((path.parent / part, {name: field}) for part, field in zip(parts, fields))
    )
    root = ElementTree.Element("VTKFile", type="Collection", version="1.0")
    collection = ElementTree.SubElement(root, "Collection")
    for time, part in zip(times, parts):
        ElementTree.SubElement(collection, "DataSet", timestep=repr(float(time)), file=part)
    write_bytes(path, ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _write_grids(layout: Layout, files: Iterable[tuple[Path, Mapping[str, Array]]]) -> None:
    import meshio

    pieces = subdivide(layout.mesh, layout.detail)
    points = np.pad(pieces.points, ((0, 0), (0, 3 - pieces.points.shape[1])))
    simplices = upright(pieces.points, pieces.simplices).astype(np.int32)
    cells = [(_CELL_TYPES[layout.mesh.dimension], simplices)]
    for path, fields in files:
        values = {name: layout.evaluate(field, pieces) for name, field in fields.items()}
        with atomic(path) as temporary:
            # Compression would take far longer than the writing.
            meshio.vtu.write(temporary, meshio.Mesh(points, cells, values), compression=None)
