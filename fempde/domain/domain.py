"""The domain as users state it: a box, a named shape, a mesh file or a dolfinx mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.domain.boxes import Cuts, box_counts, box_mesh
from fempde.domain.mesh import Mesh
from fempde.domain.shapes import SHAPES, check_shape_size, shape_mesh
from fempde.errors import InputError

_DEFAULT_CELLS = {1: 32, 2: 16, 3: 6}
_THINNEST_LAYER = 1e-9  # of a side; cuts that are closer differ by rounding alone


@dataclass(frozen=True, eq=False)
class Domain:
    """A region of space, and the means to mesh it.

    `cells` and `degree` pin the resolution and the degree of the elements. Where they are None,
    fempde chooses.
    """

    name: str
    dimension: int
    bounds: Array
    cells: int | None = None
    degree: int | None = None
    is_box: bool = False
    periodic: tuple[bool, ...] = ()
    files: tuple[Path, ...] = ()
    supplied: Mesh | None = field(default=None, repr=False)
    cuts: Cuts = ()

    def __post_init__(self) -> None:
        _check_whole("cells", self.cells, 1)
        _check_whole("degree", self.degree, 1, 4)
        if self.is_box and self.cells is not None:
            box_counts(self.bounds, self.periodic, int(self.cells), self.cuts)
        elif self.name in SHAPES and self.cells is not None:
            check_shape_size(self.name, int(self.cells))

    @staticmethod
    def box(
        bounds: ArrayLike,
        *,
        periodic: bool | Sequence[bool] = False,
        cells: int | None = None,
        degree: int | None = None,
    ) -> "Domain":
        """An interval, rectangle or box, given as [low, high] for each axis.

        Its sides are left and right (x), bottom and top (y), back and front (z).
        """
        ends = _box_bounds(bounds)
        flags = (
            list(periodic)
            if isinstance(periodic, Sequence | np.ndarray)
            else [periodic] * len(ends)
        )
        if len(flags) != len(ends) or not all(isinstance(flag, bool | np.bool_) for flag in flags):
            raise InputError(
                f"periodic must be true, false, or one of those for each of the box's "
                f"{len(ends)} axes, not {periodic!r}"
            )
        wraps = tuple(map(bool, flags))
        return Domain("box", len(ends), ends, cells, degree, is_box=True, periodic=wraps)

    @staticmethod
    def shape(name: str, *, cells: int | None = None, degree: int | None = None) -> "Domain":
        """A disk, ball, annulus or lshape, which reaches from -1 to 1 along each axis."""
        if not isinstance(name, str) or name not in SHAPES:
            raise InputError(f"there is no shape {name!r}; the shapes are {', '.join(SHAPES)}")
        dimension = SHAPES[name].dimension
        return Domain(name, dimension, np.tile([-1.0, 1.0], (dimension, 1)), cells, degree)

    @staticmethod
    def read(path: str | PathLike[str], *, degree: int | None = None) -> "Domain":
        """The mesh in a .msh, .xdmf or .vtu file, or the one that gmsh makes of a .geo file."""
        from fempde.domain.read import read_mesh

        mesh, files = read_mesh(Path(path))
        return Domain(
            Path(path).name, mesh.dimension, mesh.bounds, degree=degree, files=files, supplied=mesh
        )

    @staticmethod
    def from_dolfinx(
        mesh: Any, facet_tags: Any = None, *, cell_tags: Any = None, degree: int | None = None
    ) -> "Domain":
        """A dolfinx mesh, with its boundaries named by tag. Every rank of the mesh must call."""
        from fempde.domain.gather import gather

        whole = gather(mesh, facet_tags, cell_tags)
        return Domain(mesh.name, whole.dimension, whole.bounds, degree=degree, supplied=whole)

    def cut(self, lines: Sequence[Sequence[float]]) -> "Domain":
        """The same box, whose meshes all have lines where a coefficient jumps.

        Args:
            lines: The coordinates, as a sequence for each axis. Those outside the box are ignored.

        Any other domain is returned as it is, and so is a box that has these lines already.
        """
        if not self.is_box:
            return self
        before, cuts = self.cuts or ((),) * self.dimension, []
        for axis, (low, high) in enumerate(self.bounds):
            kept, gap = [low, *before[axis], high], _THINNEST_LAYER * (high - low)
            for x in lines[axis] if axis < len(lines) else ():
                if low < x < high and np.abs(np.subtract(kept, x)).min() > gap:
                    kept.append(x)
            cuts.append(tuple(map(float, sorted(kept)[1:-1])))
        return self if tuple(cuts) == before else replace(self, cuts=tuple(cuts))

    @property
    def meshed(self) -> bool:
        """Whether the user supplied the mesh."""
        return self.supplied is not None

    def mesh(self, cells: int | None = None, order: int = 2) -> Mesh:
        """A mesh with `cells` along a box's longest side, or across a shape.

        `order` is that of a shape's curved cells. A supplied mesh is given as it is.
        """
        if self.supplied is not None:
            return self.supplied
        _check_whole("cells", cells, 1)
        _check_whole("the order of curved cells", order, 1, 4)
        count = int(cells or self.cells or _DEFAULT_CELLS[self.dimension])
        if self.is_box:
            return _box_mesh(self.bounds.tobytes(), self.periodic, count, self.cuts)
        return shape_mesh(self.name, count, int(order))


@lru_cache(maxsize=8)
def _box_mesh(bounds: bytes, periodic: tuple[bool, ...], cells: int, cuts: Cuts) -> Mesh:
    return box_mesh(np.frombuffer(bounds).reshape(-1, 2), periodic, cells, cuts)


def _box_bounds(bounds: ArrayLike) -> Array:
    wanted = f"a box needs [low, high] for each of one to three axes, not {bounds!r}"
    try:
        ends = np.array(bounds, dtype=float, ndmin=2)
    except (TypeError, ValueError, OverflowError):
        raise InputError(wanted) from None
    if ends.shape[1:] != (2,) or not 1 <= len(ends) <= 3:
        raise InputError(wanted)
    for axis, (low, high) in zip("xyz", ends):
        place = f"the box runs from {low:.15g} to {high:.15g} along {axis}"
        if not -np.inf < low < high < np.inf:
            raise InputError(f"{place}: the ends must be finite, and the first the lower")
        if not max(1e-10 * abs(low), 1e-50) < high - low < 1e50:
            raise InputError(f"{place}, which rounding cannot resolve: change the origin or units")
    return ends


def _check_whole(name: str, value: Any, least: int, most: float = np.inf) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if value is not None and not (whole and least <= value <= most):
        span = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
