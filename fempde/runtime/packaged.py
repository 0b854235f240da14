"""The files of demos/ and meshes/: inside the package in a wheel, and beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def packaged(name: str) -> Path:
    """The path of a file such as "meshes/disk.geo"."""
    return _PACKAGE / name if (_PACKAGE / name).is_file() else _PACKAGE.parent / name
