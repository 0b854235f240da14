"""Reads a mesh file, in the format that its name gives."""

from collections.abc import Callable
from pathlib import Path

from fempde.domain.assemble import assemble
from fempde.domain.gmsh_files import read_geo, read_msh
from fempde.domain.listing import Listing
from fempde.domain.mesh import Mesh
from fempde.domain.vtu import read_vtu
from fempde.domain.xdmf import read_xdmf
from fempde.errors import InputError

_READERS: dict[str, Callable[[Path], Listing]] = {
    ".msh": read_msh,
    ".geo": read_geo,
    ".xdmf": read_xdmf,
    ".xmf": read_xdmf,
    ".vtu": read_vtu,
}


def read_mesh(path: Path) -> tuple[Mesh, tuple[Path, ...]]:
    """The mesh, and every file that went into it."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
        if path.suffix.lower() not in _READERS:
            raise InputError(f"{path}: the name of a mesh file ends in {', '.join(_READERS)}")
        if path.stat().st_size == 0:
            raise InputError(f"{path}: the file is empty")
        listing = _READERS[path.suffix.lower()](path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    return assemble(listing, str(path)), listing.files
