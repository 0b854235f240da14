"""Reads VTU files, through meshio."""

import contextlib
import io
import re
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from fempde.domain.limits import check_size
from fempde.domain.listing import Listing
from fempde.domain.vtk_cells import vtk_listing
from fempde.errors import InputError

_VERSION = re.compile(rb'(<VTKFile[^>]*version=)"[^"]*"')
_KINDS = {
    "vertex": "point",
    "line": "interval",
    "curve": "interval",
    "triangle": "triangle",
    "quad": "quadrilateral",
    "quadrilateral": "quadrilateral",
    "tetra": "tetrahedron",
    "tetrahedron": "tetrahedron",
    "hexahedron": "hexahedron",
    "wedge": "prism",
    "pyramid": "pyramid",
}


def read_vtu(path: Path) -> Listing:
    import meshio

    with path.open("rb") as file:
        opening = file.read(65536)
    if b"UnstructuredGrid" not in opening:
        raise InputError(f"{path}, line 1: not a VTK unstructured grid")
    check_size(sum(map(int, re.findall(rb'NumberOfCells="\s*(\d+)', opening))), str(path))
    try:
        with NamedTemporaryFile() as copy, contextlib.redirect_stderr(io.StringIO()) as warnings:
            # meshio refuses the version 2 that ParaView and dolfinx write, though it reads alike.
            copy.write(_VERSION.sub(rb'\1"1.0"', path.read_bytes(), count=1))
            copy.flush()
            grid = meshio.vtu.read(copy.name)
    except Exception as error:  # meshio lets through whatever its parsers raise
        cause = error.__context__ if not str(error) else error
        raise InputError(f"{path}: the VTU file is damaged ({cause or 'bad structure'})") from None
    if "cannot handle" in warnings.getvalue():  # meshio would leave those cells out
        raise InputError(f"{path}: it has cells of a kind that is not supported")

    blocks = []
    for index, block in enumerate(grid.cells):
        name = block.type.removeprefix("VTK_LAGRANGE_").lower().rstrip("0123456789")
        if name == "polygon" and block.data.shape[1] in (3, 4):
            name = "triangle" if block.data.shape[1] == 3 else "quad"
        if name not in _KINDS:
            raise InputError(f"{path}: cells of the kind {block.type} are not supported")
        data = {name: np.asarray(values[index]) for name, values in grid.cell_data.items()}
        blocks.append((_KINDS[name], block.data, data))
    return vtk_listing(grid.points, blocks, str(path), (path,))
