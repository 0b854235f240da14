"""Reads a mesh file, in the format that its name gives."""

from collections.abc import Sequence
from pathlib import Path

from fempde.domain.assemble import assemble
from fempde.domain.gmsh_files import read_geo, read_msh
from fempde.domain.mesh import Mesh
from fempde.domain.vtk_cells import vtk_listing
from fempde.domain.vtu import read_vtu
from fempde.domain.xdmf import read_xdmf
from fempde.errors import InputError

_GMSH = {".msh": read_msh, ".geo": read_geo}
_GRIDS = {".xdmf": read_xdmf, ".xmf": read_xdmf, ".vtu": read_vtu}


def read_mesh(path: Path, tags: Sequence[Path] = ()) -> tuple[Mesh, tuple[Path, ...]]:
    """The mesh, with the tags of some other files, and every file that went into it."""
    try:
        for each in (path, *tags):
            _check_file(each, [*_GRIDS] if tags else [*_GMSH, *_GRIDS], bool(tags))
        if path.suffix.lower() in _GMSH:
            listing = _GMSH[path.suffix.lower()](path)
        else:
            own, *extra = (_GRIDS[each.suffix.lower()](each) for each in (path, *tags))
            listing = vtk_listing(own, [grid for grids in extra for grid in grids], path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    return assemble(listing, str(path)), listing.files


def _check_file(path: Path, suffixes: list[str], tagged: bool) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    if path.suffix.lower() not in suffixes:
        when = "with tags in another file, " if tagged else ""
        raise InputError(f"{path}: {when}the name of a mesh file ends in {', '.join(suffixes)}")
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty")
