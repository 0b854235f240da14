"""Fields for ParaView, on straight cells fine enough to show every node.

One route serves every degree, curved cells, surfaces and periodic meshes. The format is small
enough to write directly, in less time than meshio takes to import.
"""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fempde.arrays import Array
from fempde.report.layout import Layout, Pieces, subdivide, upright
from fempde.runtime.files import write_text

_CELL_TYPES = {2: 3, 3: 5, 4: 10}  # VTK's line, triangle and tetrahedron, by number of corners
_TYPES = {"<f8": "Float64", "<i4": "Int32", "|u1": "UInt8"}


def write_fields(path: Path, layout: Layout, fields: Mapping[str, Array]) -> None:
    """A .vtu file with the named fields."""
    pieces = subdivide(layout.mesh, layout.detail)
    values = {name: layout.evaluate(field, pieces) for name, field in fields.items()}
    write_text(path, _grid(pieces, _geometry(pieces), values))


def write_series(
    path: Path, layout: Layout, name: str, times: Array, fields: Iterable[Array]
) -> None:
    """A .pvd file that lists one .vtu file for each time, kept in a folder of the same name."""
    pieces = subdivide(layout.mesh, layout.detail)
    geometry, entries = _geometry(pieces), []
    for number, (time, field) in enumerate(zip(times, fields)):
        part = f"{path.stem}/{number:04}.vtu"
        values = {name: layout.evaluate(field, pieces)}
        write_text(path.parent / part, _grid(pieces, geometry, values))
        entries.append(f'<DataSet timestep="{float(time)!r}" file="{escape(part)}"/>\n')
    write_text(path, _document("Collection", "".join(entries)))


def _geometry(pieces: Pieces) -> str:
    count, corners = pieces.simplices.shape
    points = np.pad(pieces.points, ((0, 0), (0, 3 - pieces.points.shape[1])))
    cells = (
        _array("connectivity", upright(pieces.points, pieces.simplices).ravel(), "<i4")
        + _array("offsets", corners * np.arange(1, count + 1), "<i4")
        + _array("types", np.full(count, _CELL_TYPES[corners]), "|u1")
    )
    return f"<Points>\n{_array('points', points, '<f8')}</Points>\n<Cells>\n{cells}</Cells>\n"


def _grid(pieces: Pieces, geometry: str, values: Mapping[str, Array]) -> str:
    arrays = "".join(_array(name, each, "<f8") for name, each in values.items())
    return _document(
        "UnstructuredGrid",
        f'<Piece NumberOfPoints="{len(pieces.points)}" NumberOfCells="{len(pieces.simplices)}">\n'
        f'{geometry}<PointData Scalars="{escape(next(iter(values)))}">\n{arrays}</PointData>\n'
        "</Piece>\n",
    )


def _document(kind: str, body: str) -> str:
    return (
        '<?xml version="1.0"?>\n'
        f'<VTKFile type="{kind}" version="1.0" byte_order="LittleEndian" header_type="UInt64">\n'
        f"<{kind}>\n{body}</{kind}>\n</VTKFile>\n"
    )


def _array(name: str, values: NDArray[np.number], kind: str) -> str:
    content = values.astype(kind).tobytes()
    encoded = b64encode(len(content).to_bytes(8, "little") + content).decode()
    components = f' NumberOfComponents="{values.shape[1]}"' if values.ndim == 2 else ""
    return (
        f'<DataArray type="{_TYPES[kind]}" Name="{escape(name)}"{components} format="binary">'
        f"{encoded}</DataArray>\n"
    )
