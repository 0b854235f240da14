"""From the equation as users state it to an `Equation`, checked against its domain."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dolfinx import fem
from ufl.core.expr import Expr

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh
from fempde.errors import InputError
from fempde.inputs.algebra import jumps
from fempde.inputs.unknowns import Law, law_of, open_names, require_free_names
from fempde.pde.equation import (
    RADIAL_POWERS,
    UNIFORM_D,
    Coefficient,
    Condition,
    Equation,
    Flux,
    Transfer,
    part_named,
)
from fempde.pde.fenics import dirichlet
from fempde.pde.fields import Field, FieldLike, Scope, as_field
from fempde.pde.forms import TERMS

MOST_CUTS = 200  # along an axis; finer layers are left to the quadrature

type Boundary = FieldLike | Flux | Transfer | fem.DirichletBC | Sequence[fem.DirichletBC]
type Material = FieldLike | Sequence[Material] | Mapping[Any, Material]


def equation_of(
    domain: Domain,
    *,
    initial: FieldLike,
    boundary: Boundary | Mapping[Any, Boundary],
    source: FieldLike | None,
    ambient: FieldLike,
    start: float,
    terms: Mapping[str, Material | None],
    capacity: Material | None,
    geometry: str | None,
    unknowns: Mapping[str, Any],
    series: Mapping[str, tuple[Array, Array]],
) -> Equation:
    """The arguments are those of `Problem`. `terms` has the coefficients, by their keys."""
    require_free_names(unknowns, series)
    laws = {name: _law(name, given) for name, given in unknowns.items()}
    scope = Scope({"D": 1.0} | {name: float(law.ppf(0.5)) for name, law in laws.items()}, series)
    _check_geometry(geometry, domain)
    named = boundary if isinstance(boundary, Mapping) else {None: boundary}
    conditions = [
        replace(each, radial=geometry is not None)
        for name, given in named.items()
        for each in _conditions(name, given, scope)
    ]
    named_terms = {term.key: name for name, term in TERMS.items()}
    if strange := [key for key in terms if key not in named_terms]:
        raise TypeError(f"Problem() got an unexpected keyword argument {strange[0]!r}")
    coefficients = UNIFORM_D * (terms["diffusivity"] is None) + tuple(
        each
        for key, given in terms.items()
        for each in _coefficients(named_terms[key], key, given, domain, scope)
    )
    level, change = _ambient(ambient, scope, laws)
    equation = Equation(
        None if _is(initial, "data") else as_field(initial, "initial", scope=scope),
        tuple(conditions),
        None if source is None else as_field(source, "source", timed=True, scope=scope),
        level,
        start,
        coefficients,
        _coefficients("mass", "capacity", capacity, domain, scope),
        geometry,
        change,
    )
    for each in equation.capacity:
        if each.field.unknowns:
            raise InputError(f"{each.field.name}: the capacity must be known.")
    formulas = [each.formula for each in equation.fields if each.formula]
    return replace(equation, names=open_names(formulas, laws, series, D=False), laws=laws)


def cut_at_jumps(domain: Domain, equation: Equation) -> Domain:
    """A box with mesh lines wherever a material's formula jumps along an axis."""
    fields = [each.field for each in (*equation.coefficients, *equation.capacity)]
    lines = [
        np.unique(np.concatenate([jumps(each.steps, axis, *ends) for each in fields])).tolist()
        for axis, ends in zip("xyz", domain.bounds)
    ]
    lines = [each if len(each) <= MOST_CUTS else [] for each in lines]
    return domain.cut(lines) if any(lines) else domain


def _is(given: object, word: str) -> bool:
    return isinstance(given, str) and given == word


def _law(name: str, given: Any) -> Law:
    try:
        return law_of(given)
    except ValueError as error:
        raise InputError(f"[unknowns] {name}: {error}") from None


def _ambient(given: FieldLike, scope: Scope, laws: Mapping[str, Law]) -> tuple[float, Field | None]:
    field = as_field(given, "ambient", scope=scope)
    if field.formula:
        field.formula.require_only(laws)
    elif not field.steps or not np.isfinite(np.array(field.steps)).all():
        raise InputError(f"ambient must be a finite number or a formula of unknowns, not {given!r}")
    level = float(field(np.zeros((1, 1)))[0])
    return level, field.less(level) if field.unknowns else None


def _conditions(key: object, given: Boundary, scope: Scope) -> list[Condition]:
    name = None if key is None else str(key)

    def stated(kind: Any, value: FieldLike) -> Condition:
        label = Condition(name, kind).label
        return Condition(name, kind, as_field(value, label, timed=kind != "transfer", scope=scope))

    if isinstance(given, fem.DirichletBC):
        label = Condition(name, "value").label
        values, where = (as_field(each, label) for each in dirichlet(given, label))
        return [Condition(name, "value", values, where=where)]
    if isinstance(given, list | tuple) and all(isinstance(each, fem.DirichletBC) for each in given):
        return [condition for each in given for condition in _conditions(key, each, scope)]
    if isinstance(given, Flux):
        return [stated("flux", given.value)]
    if isinstance(given, Transfer):
        fluxes = [] if given.flux is None else [stated("flux", given.flux)]
        return [stated("transfer", given.coefficient), *fluxes]
    if _is(given, "no-flux") or _is(given, "data"):
        return [Condition(name, "inferred" if given == "data" else "no-flux")]
    return [stated("value", given)]


def _coefficients(
    term: str, key: str, given: Material | None, domain: Domain, scope: Scope
) -> tuple[Coefficient, ...]:
    """One for each region and axis that is stated."""
    axes = len(domain.bounds)

    def parts(given: Any, label: str, region: str | None, axis: int | None) -> list[Coefficient]:
        if isinstance(given, Mapping) and region is None:
            _check_regions(label, [str(name) for name in given], domain.mesh())
            return [
                part
                for name, each in given.items()
                for part in parts(each, f"{label}.{name}", str(name), axis)
            ]
        if isinstance(given, Expr) and len(given.ufl_shape) == 1:
            given = list(given.value) if hasattr(given, "value") else list(given)
        listed = isinstance(given, list | tuple | np.ndarray) and TERMS[term].rank > 0
        if axis is None and (listed or TERMS[term].rank == 1):
            if len(along := list(given) if listed else [given]) != axes:
                raise InputError(f"{label} needs one value for each axis: {axes} in all.")
            return [part for k, each in enumerate(along) for part in parts(each, label, region, k)]
        return [Coefficient(term, as_field(given, label, scope=scope), region, axis)]

    return () if given is None else tuple(parts(given, key, None, None))


def _check_regions(label: str, names: list[str], mesh: Mesh) -> None:
    covered = np.zeros(len(mesh.cells), int)
    for name in names:
        try:
            cells = part_named(name, mesh.regions, "region")
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        if covered[cells].any():
            other = names[covered[cells].max() - 1]
            raise InputError(f'{label}: the regions "{other}" and "{name}" overlap. Give one.')
        covered[cells] = 1 + names.index(name)
    if not covered.all():
        left = [name for name, cells in mesh.distinct_regions.items() if not covered[cells].any()]
        where = f"the region {left[0]}" if left else f"{(covered == 0).sum():,} of the cells"
        raise InputError(f"{label} has no value for {where}.")


def _check_geometry(geometry: str | None, domain: Domain) -> None:
    if geometry is None:
        return
    if not isinstance(geometry, str) or geometry not in RADIAL_POWERS:
        raise InputError(f'geometry must be "cylinder" or "sphere", not {geometry!r}.')
    if len(domain.bounds) > 3 - RADIAL_POWERS[geometry]:
        axes = "the radius x" + ", and perhaps y along its axis" * (geometry == "cylinder")
        raise InputError(f"geometry: a {geometry} has only {axes}.")
    if domain.bounds[0, 0] < -1e-9 * domain.bounds[0, 1] or any(domain.periodic[:1]):
        raise InputError(f"geometry: x is the {geometry}'s radius, never negative or periodic.")
