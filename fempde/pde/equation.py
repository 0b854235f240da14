"""c du/dt = div(c D grad u) - c v . grad u - c f (u - ambient) + source, with f left open."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Literal

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.mesh import Mesh
from fempde.errors import InputError
from fempde.inputs.algebra import names_in
from fempde.inputs.formula import evaluate
from fempde.inputs.unknowns import Law
from fempde.pde.fields import Field, FieldLike, Scope, as_field, coordinates
from fempde.pde.quadrature import over_facet, reference_rule
from fempde.pde.weights import Named, OpenNumbers, Weights

RADIAL_POWERS = {None: 0, "cylinder": 1, "sphere": 2}


@dataclass(frozen=True)
class Flux:
    """A boundary through which something enters at a known rate.

    Args:
        value: The inward flux, c D du/dn for the outward normal n. It may vary in time.
    """

    value: FieldLike


@dataclass(frozen=True)
class Transfer:
    """A boundary with an outward flux of coefficient (u - ambient).

    Args:
        coefficient: A field that is nowhere negative.
        flux: An inward flux through the same boundary, as for `Flux`.
    """

    coefficient: FieldLike
    flux: FieldLike | None = None


@dataclass(frozen=True)
class Condition:
    """What holds on the boundary of this name, or on all of it when the name is None."""

    name: str | None
    kind: Literal["value", "flux", "transfer", "inferred", "no-flux"]
    field: Field | None = None
    radial: bool = False  # then x = 0 is the axis or the centre, and no boundary
    where: Field | None = None  # if given, it holds only on facets where this is 1

    @property
    def label(self) -> str:
        """Its place in a problem file, such as "boundary.left.flux"."""
        kind = self.kind if self.kind in ("flux", "transfer") else None
        return ".".join(filter(None, ("boundary", self.name, kind)))

    def facets(self, mesh: Mesh) -> Indices:
        if self.name is not None:
            facets = part_named(self.name, mesh.boundaries, "boundary")
        elif self.kind != "no-flux" and not len(mesh.exterior):
            raise InputError("the domain has no boundary, so leave `boundary` out")
        else:
            facets = mesh.exterior
        if self.where is not None:
            facets = facets[(np.abs(_on_facets(self.where, mesh, facets) - 1) < 1e-4).all(axis=1)]
            if not len(facets):
                raise InputError(f"{self.label}: the DirichletBC holds no whole facet")
        if not self.radial or self.kind == "no-flux":
            return facets
        radii = mesh.points[mesh.vertices[facets[:, 0]], 0]
        # A facet of an interval has its vertex's number. Any other is opposite that vertex.
        own = (np.arange(mesh.dimension + 1) == facets[:, 1:]) == (mesh.dimension == 1)
        facets = facets[(radii * own).max(axis=1) > 1e-9 * mesh.bounds[0, 1]]
        if not len(facets):
            raise InputError(f"{self.label} lies at the radius x = 0, so it takes no condition")
        return facets


@dataclass(frozen=True)
class Coefficient:
    """The coefficient of a term of `forms`, in one region or all, and along one axis or all."""

    term: str
    field: Field
    region: str | None = None
    axis: int | None = None


UNIFORM_D = (Coefficient("diffusion", as_field("D", "diffusivity", scope=Scope({"D": 1.0}))),)


@dataclass(frozen=True)
class Equation:
    initial: Field | None  # None when it is inferred
    conditions: tuple[Condition, ...]
    source: Field | None = None
    ambient: float = 0.0  # at the typical values of its unknowns, if it has any
    start: float = 0.0  # the time at which `initial` holds
    coefficients: tuple[Coefficient, ...] = UNIFORM_D
    capacity: tuple[Coefficient, ...] = ()
    geometry: str | None = None
    ambient_change: Field | None = None  # the ambient level less `ambient`, if it has unknowns
    names: tuple[str, ...] = ("D",)  # of the open numbers. Arrays of `numbers` are in this order
    laws: Mapping[str, Law] = field(default_factory=dict)
    near: Array | None = None  # if only the neighbourhood of these numbers is of interest

    @cached_property
    def numbers(self) -> OpenNumbers:
        return OpenNumbers(self.names, self.laws, self.near)

    @property
    def fields(self) -> list[Field]:
        """All that the user stated."""
        parts: tuple[Condition | Coefficient, ...]
        parts = (*self.conditions, *self.coefficients, *self.capacity)
        found = self.initial, self.source, self.ambient_change, *(each.field for each in parts)
        return [each for each in found if each is not None]

    @property
    def unforced(self) -> Equation:
        """With no source, and an ambient level of zero."""
        return replace(self, source=None, ambient=0.0, ambient_change=None)

    def radial(self, points: Array) -> Array:
        """The weight that a cylinder or a sphere puts in every integral."""
        return np.abs(points[:, 0]) ** RADIAL_POWERS[self.geometry]

    def ambient_at(self, numbers: Array) -> tuple[float, Array]:
        """The ambient level less `ambient`, and its gradient. The solver's w is u less both."""
        if self.ambient_change is None:
            return 0.0, np.zeros(len(numbers))
        values, jacobian = self._ambient(numbers)
        return float(values[1]), jacobian[1]

    def initial_at(self, points: Array) -> Callable[[Array], tuple[Array, Array]]:
        """From numbers to a given u0 at the points, and its derivatives by (number, point)."""
        initial = self.initial
        assert initial is not None
        if not initial.unknowns:
            values = initial(points)
            return lambda numbers: (values, np.zeros((len(numbers), len(points))))
        x = coordinates(points)[..., None]
        variables = initial.scope.variables(names_in(initial.steps), x, x[0])

        def table(named: Named) -> Array:
            return evaluate(initial.steps, {**variables, **named}) + 0 * x[0]

        def at(numbers: Array) -> tuple[Array, Array]:
            values, jacobian = self.numbers.differentiated(table, numbers)
            return values, jacobian.T

        return at

    def of_kind(self, *kinds: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.kind in kinds]

    @cached_property
    def _ambient(self) -> Weights:
        assert self.ambient_change is not None
        weights = Weights(self.numbers)
        weights.row(self.ambient_change.steps)
        return weights


def _on_facets(field: Field, mesh: Mesh, facets: Indices) -> Array:
    """The field at a few points inside each facet, by (facet, point)."""
    count = len(reference_rule(mesh.dimension - 1, 4)[1])
    values = np.empty((len(facets), count))
    for number in np.unique(facets[:, 1]):
        own = facets[:, 1] == number
        values[own] = field(over_facet(mesh, facets[own, 0], number, 4).points).reshape(-1, count)
    return values


def part_named(name: str, parts: Mapping[str, Indices], kind: str) -> Indices:
    """A mesh's boundary or region of this name."""
    if name not in parts:
        near = get_close_matches(name, list(parts), 1)
        hint = f' Did you mean "{near[0]}"?' if near else ""
        names = ", ".join(parts) or "none"
        raise InputError(f'no {kind} is named "{name}".{hint} The mesh has: {names}')
    return parts[name]
