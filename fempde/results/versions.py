"""The versions of what made a result, read from the installed packages' records."""

import platform
from contextlib import suppress
from functools import cache

import fempde

_LIBRARIES = ("fenics-dolfinx", "petsc4py", "mpi4py", "numpy", "scipy", "scikit-sparse", "numba")


@cache
def installed() -> dict[str, str]:
    from importlib import metadata

    versions = {"fempde": fempde.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name.removeprefix("fenics-")] = metadata.version(name)
    return versions
