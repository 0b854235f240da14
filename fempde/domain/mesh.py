"""A mesh of simplices with named parts, whole on every rank and in the user's units."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices
from fempde.domain.distribute import Original, to_dolfinx
from fempde.domain.geometry import Geometry
from fempde.domain.locate import Locator
from fempde.domain.refine import child_facets, refine

if TYPE_CHECKING:
    from fempde.runtime.ranks import Comm


@dataclass(frozen=True, eq=False, repr=False)
class Mesh(Geometry):
    """`boundaries` maps names, and tags as strings, to rows of (cell, local facet).

    `regions` maps them to cells.
    """

    boundaries: dict[str, Indices] = field(default_factory=dict)
    regions: dict[str, Indices] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    tolerance: float = 0.0  # how far outside a point of the domain may lie, where that is known
    coarser: Mesh | None = None  # the mesh that this one refines
    original: Original | None = None  # the user's dolfinx mesh that this one copies

    @property
    def distinct_boundaries(self) -> dict[str, Indices]:
        """Each set of facets once, under all of its names, such as "inlet (7)"."""
        return _distinct(self.boundaries)

    @property
    def distinct_regions(self) -> dict[str, Indices]:
        """Each set of cells once, under all of its names, such as "copper (1)"."""
        return _distinct(self.regions)

    def locate(
        self,
        points: ArrayLike,
        describe: Callable[[int], str] | None = None,
        *,
        strict: bool = True,
    ) -> tuple[Indices, Array]:
        """The cell of each point, and its reference coordinates there.

        A point on a curved boundary that the cells only approximate moves to the nearest point
        of the mesh.

        Args:
            points: One row for each point.
            describe: Gives the name of the point of an index, for messages.
            strict: Whether a point that is further out is an InputError. If not, it moves too.
        """
        return self._locator.locate(points, describe or (lambda i: f"point {i + 1}"), strict)

    def refined(self) -> Mesh:
        """The same region with every edge halved. Cell c has the children c * 2^dim onwards."""
        fine, children = refine(self), 2**self.dimension
        return replace(
            self,
            points=fine.points,
            cells=fine.cells,
            joined=fine.joined,
            boundaries={name: child_facets(self, each) for name, each in self.boundaries.items()},
            regions={
                name: (children * cells[:, None] + np.arange(children)).ravel()
                for name, cells in self.regions.items()
            },
            coarser=self,
            original=None,
        )

    def to_dolfinx(self, comm: Comm) -> tuple[Any, Indices]:
        """This mesh shared out over `comm`, and the row of `cells` of each local cell."""
        if self.original and self.original.lives_on(comm):
            return self.original.mesh, self.original.rows
        return to_dolfinx(self, comm)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self, self.tolerance, self.coarser._locator if self.coarser else None)


def _distinct(groups: dict[str, Indices]) -> dict[str, Indices]:
    names: dict[bytes, list[str]] = {}
    for name in sorted(groups, key=str.isdigit):
        names.setdefault(groups[name].tobytes(), []).append(name)
    return {
        first + (f" ({', '.join(others)})" if others else ""): groups[first]
        for first, *others in names.values()
    }
