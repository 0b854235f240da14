"""Reads VTU files, through meshio."""

import contextlib
import io
import re
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from fempde.domain.limits import MOST_LISTED, check_size
from fempde.domain.vtk_cells import Grid, cell_kind
from fempde.errors import InputError

_VERSION = re.compile(rb'(<VTKFile[^>]*version=)"[^"]*"')
# VTK's bricks list their corners axis by axis, and not around each face.
_BRICKS = {"pixel": ("quad", [0, 1, 3, 2]), "voxel": ("hexahedron", [0, 1, 3, 2, 4, 5, 7, 6])}


def read_vtu(path: Path) -> list[Grid]:
    import meshio

    # meshio 5.3 lacks the bricks in its tables.
    meshio._vtk_common.vtk_to_meshio_type |= {8: "pixel", 11: "voxel"}
    meshio._common.num_nodes_per_cell |= {"pixel": 4, "voxel": 8}
    meshio._mesh.topological_dimension |= {"pixel": 2, "voxel": 3}

    with path.open("rb") as file:
        opening = file.read(65536)
    if b"UnstructuredGrid" not in opening:
        raise InputError(f"{path}, line 1: not a VTK unstructured grid")
    check_size(
        sum(map(int, re.findall(rb'NumberOfCells="\s*(\d+)', opening))), str(path), MOST_LISTED
    )
    try:
        with NamedTemporaryFile() as copy, contextlib.redirect_stderr(io.StringIO()) as warnings:
            # meshio refuses the version 2 that ParaView and dolfinx write, though it reads alike.
            copy.write(_VERSION.sub(rb'\1"1.0"', path.read_bytes(), count=1))
            copy.flush()
            grid = meshio.vtu.read(copy.name)
    except Exception as error:  # meshio lets through whatever its parsers raise
        cause = str(error) or str(error.__context__ or "")
        raise InputError(f"{path}: the VTU file is damaged ({cause or 'bad structure'})") from None
    if "cannot handle" in warnings.getvalue():  # meshio would leave those cells out
        raise InputError(f"{path}: it has cells of a kind that is not supported")

    blocks = []
    for index, block in enumerate(grid.cells):
        name, nodes = block.type, block.data
        if name == "polygon" and nodes.shape[1] in (3, 4):
            name = "triangle" if nodes.shape[1] == 3 else "quad"
        elif name in _BRICKS:
            name, nodes = _BRICKS[name][0], nodes[:, _BRICKS[name][1]]
        data = {key: np.asarray(values[index]) for key, values in grid.cell_data.items()}
        blocks.append((cell_kind(name, 0, path)[0], nodes, data))
    return [Grid(grid.points, blocks, (path,))]
