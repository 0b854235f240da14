"""The domain as users state it: a box, a named shape, a mask, a mesh file or a dolfinx mesh."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import factorial, prod
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.domain.boxes import Cuts, box_counts, box_mesh
from fempde.domain.limits import MOST_CELLS, check_size, check_unknowns
from fempde.domain.mesh import Mesh
from fempde.domain.outline import Outline, trace
from fempde.domain.shapes import SHAPES, shape_cells, shape_mesh
from fempde.errors import InputError

type FileName = str | PathLike[str]

_TRIANGLES_A_SQUARE = 2.4  # equilateral ones of the same side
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
    outline: Outline | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _check_whole("cells", self.cells, 1)
        _check_whole("degree", self.degree, 1, 4)
        if self.supplied is not None:
            check_unknowns(len(self.supplied.cells), self.dimension, self.degree or 1, self.name)
        elif self.cells is not None:
            count, what = self._checked_count(int(self.cells)), f"{self.cells} cells a side"
            check_unknowns(count, self.dimension, self.degree or 2, what)

    @staticmethod
    def box(
        bounds: ArrayLike,
        *,
        periodic: bool | Sequence[bool] = False,
        cells: int | None = None,
        degree: int | None = None,
    ) -> Domain:
        """An interval, rectangle or box, with sides left, right, bottom, top, back and front.

        Args:
            bounds: [low, high] for each of one to three axes.
            periodic: Whether the box repeats, for all axes or for each.
            cells: How many cells lie along the longest side. Left out, fempde chooses.
            degree: The degree of the elements, from 1 to 4. Left out, fempde chooses.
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
    def shape(name: str, *, cells: int | None = None, degree: int | None = None) -> Domain:
        """A disk, ball, annulus or lshape, which reaches from -1 to 1 along each axis.

        Args:
            name: Which of them.
            cells: How many cells lie across it. Left out, fempde chooses.
            degree: The degree of the elements, from 1 to 4. Left out, fempde chooses.
        """
        if not isinstance(name, str) or name not in SHAPES:
            raise InputError(f"there is no shape {name!r}; the shapes are {', '.join(SHAPES)}")
        dimension = SHAPES[name].dimension
        return Domain(name, dimension, np.tile([-1.0, 1.0], (dimension, 1)), cells, degree)

    @staticmethod
    def from_mask(
        mask: ArrayLike | FileName,
        pixel_size: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        *,
        label: int | None = None,
        cells: int | None = None,
        degree: int | None = None,
    ) -> Domain:
        """The inside of a mask's smooth outline, with the boundaries outline, holes and frame.

        Args:
            mask: An image file or an array by (row, column), zero outside the sample.
            pixel_size: One length, or one along x (the columns) and one along y (the rows).
            origin: The image's corner. Pixel i has its centre at origin + (i + 1/2) pixel_size.
            label: The value of the sample's pixels, if the image numbers several.
            cells: How many cells lie across it. Left out, fempde chooses.
            degree: The degree of the elements, from 1 to 4. Left out, fempde chooses.
        """
        from fempde.inputs.cells import read_cell

        files = (Path(mask),) if isinstance(mask, str | PathLike) else ()
        source = f"the mask {files[0]}" if files else "the mask"
        size, corner = _pair("pixel_size", pixel_size, 0), _pair("origin", origin, -np.inf)
        inside = np.squeeze(read_cell(files[0] if files else np.asarray(mask), label))
        if inside.ndim != 2:
            raise InputError(f"{source} must be one image, but has the shape {inside.shape}")
        outline = trace(inside, size, corner, source)
        name, bounds = files[0].name if files else "mask", _box_bounds(outline.bounds)
        return Domain(name, 2, bounds, cells, degree, files=files, outline=outline)

    @staticmethod
    def read(
        path: FileName, *, tags: FileName | Sequence[FileName] = (), degree: int | None = None
    ) -> Domain:
        """The mesh in a file.

        Args:
            path: A .msh, .xdmf or .vtu file, or a .geo script for gmsh to mesh.
            tags: Further .xdmf or .vtu files, which hold the tags of its facets or cells.
            degree: The degree of the elements, from 1 to 4. Left out, fempde chooses.
        """
        from fempde.domain.read import read_mesh

        others = [tags] if isinstance(tags, str | PathLike) else tags
        mesh, files = read_mesh(Path(path), [Path(each) for each in others])
        return Domain(
            Path(path).name, mesh.dimension, mesh.bounds, degree=degree, files=files, supplied=mesh
        )

    @staticmethod
    def from_dolfinx(
        mesh: Any, facet_tags: Any = None, *, cell_tags: Any = None, degree: int | None = None
    ) -> Domain:
        """A dolfinx mesh. Every rank of the mesh must call this.

        Args:
            mesh: A `dolfinx.mesh.Mesh` with one kind of cell.
            facet_tags: `MeshTags` of facets, whose values name the boundaries.
            cell_tags: `MeshTags` of cells, whose values name the regions.
            degree: The degree of the elements, from 1 to 4. Left out, fempde chooses.
        """
        from fempde.domain.gather import gather

        whole = gather(mesh, facet_tags, cell_tags)
        return Domain(mesh.name, whole.dimension, whole.bounds, degree=degree, supplied=whole)

    def cut(self, lines: Sequence[Sequence[float]]) -> Domain:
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
        """A mesh of the domain. One that the user supplied is given as it is.

        Args:
            cells: How many cells lie along a box's longest side, or across a shape or a mask.
            order: The order of curved cells, from 1 to 4.
        """
        if self.supplied is not None:
            return self.supplied
        _check_whole("cells", cells, 1)
        _check_whole("the order of curved cells", order, 1, 4)
        count = int(cells or self.cells or _DEFAULT_CELLS[self.dimension])
        if self.is_box:
            return _box_mesh(self.bounds.tobytes(), self.periodic, count, self.cuts)
        self._checked_count(count)
        if self.outline is not None:
            from fempde.domain.outline_mesh import outline_mesh

            return outline_mesh(self.outline, count, int(order))
        return shape_mesh(self.name, count, int(order))

    def _checked_count(self, cells: int) -> float:
        """About how many cells the mesh with so many a side has, unless that is too many."""
        if self.is_box:
            counts = box_counts(self.bounds, self.periodic, cells, self.cuts)
            return prod(map(sum, counts)) * factorial(self.dimension)
        if self.outline is not None:
            short, long = sorted(np.ptp(self.bounds, axis=1).tolist())
            count = _TRIANGLES_A_SQUARE * min(cells, MOST_CELLS) ** 2 * short / long
        else:
            count = shape_cells(self.name, cells)
        check_size(count, f"the {self.name} with {cells} cells across")
        return count


@lru_cache(maxsize=8)
def _box_mesh(bounds: bytes, periodic: tuple[bool, ...], cells: int, cuts: Cuts) -> Mesh:
    return box_mesh(np.frombuffer(bounds).reshape(-1, 2), periodic, cells, cuts)


def _box_bounds(bounds: ArrayLike) -> Array:
    wanted = f"a box needs [low, high] for each of one to three axes, not {bounds!r}"
    try:
        ends = np.array(bounds, dtype=float, ndmin=2)
    except TypeError, ValueError, OverflowError:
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


def _pair(name: str, value: ArrayLike, above: float) -> Array:
    with suppress(TypeError, ValueError):
        pair = np.broadcast_to(np.asarray(value, dtype=float), 2)
        if ((above < pair) & (pair < np.inf)).all():
            return pair
    kind = "positive" if above == 0 else "finite"
    raise InputError(f"{name} must be a {kind} number, or one for x and one for y, not {value!r}")


def _check_whole(name: str, value: Any, least: int, most: float = np.inf) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if value is not None and not (whole and least <= value <= most):
        span = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")
