"""The terms of the weak form, assembled by dolfinx into entries on a sparsity pattern."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.forms import CompiledForm
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices
from fempde.pde.forms import TERMS
from fempde.pde.jit import compiled
from fempde.pde.quadrature import reference_rule
from fempde.pde.sparse import Pattern


@dataclass(frozen=True)
class _Kernel:
    form: CompiledForm
    coefficient: ufl.Coefficient
    constant: ufl.Constant


class Assembler:
    """Each rank gets the part of a matrix that its own cells contribute."""

    def __init__(
        self, space: fem.FunctionSpace, pattern: Pattern, cell_degree: int, facet_degree: int
    ) -> None:
        self._space, self._pattern = space, pattern
        self._key = space.mesh.ufl_domain().ufl_coordinate_element(), space.ufl_element()
        self._degrees = {False: cell_degree, True: facet_degree}
        self._coefficients: dict[bool, fem.Function] = {}
        self._matrix: Any = None

    def over_cells(self, term: str, values: Array, constant: ArrayLike) -> Array:
        """From the coefficient by (cell, quadrature point)."""
        coefficient = self._coefficient(term)
        coefficient.x.array[coefficient.function_space.dofmap.list[: len(values)]] = values
        return self._assemble(term, constant, {})

    def over_facets(
        self, term: str, values: Array, constant: ArrayLike, facets: Indices, reference: Array
    ) -> Array:
        """From the coefficient by (facet, point), for rows (cell, local facet) of one number."""
        coefficient = self._coefficient(term)
        space = coefficient.function_space
        table = space.element.basix_element.tabulate(0, reference)[0, ..., 0]
        through = np.linalg.pinv(table, 1e-11)  # a polynomial that has these values at the points
        coefficient.x.array[space.dofmap.list[facets[:, 0]]] = values @ through.T
        domain = [(0, facets.astype(np.int32).ravel())]
        return self._assemble(term, constant, {fem.IntegralType.exterior_facet: domain})

    def _kernel(self, term: str) -> _Kernel:
        on_facets = TERMS[term].on_facets
        return _kernels(*self._key, on_facets, self._degrees[on_facets])[term]

    def _coefficient(self, term: str) -> fem.Function:
        if (on_facets := TERMS[term].on_facets) not in self._coefficients:
            element = self._kernel(term).coefficient.ufl_element()
            space = fem.functionspace(self._space.mesh, element)
            self._coefficients[on_facets] = fem.Function(space, dtype=np.float64)
        return self._coefficients[on_facets]

    def _form(self, term: str, constant: ArrayLike, domains: dict[Any, Any]) -> fem.Form:
        kernel, mesh = self._kernel(term), self._space.mesh
        coefficients = {kernel.coefficient: self._coefficient(term)}
        constants = {kernel.constant: fem.Constant(mesh, np.array(constant, dtype=float))}
        return fem.create_form(
            kernel.form, [self._space] * 2, mesh, domains, coefficients, constants
        )

    def _assemble(self, term: str, constant: ArrayLike, domains: dict[Any, Any]) -> Array:
        if self._matrix is None:
            self._matrix = fem.create_matrix(self._form("mass", 1.0, {}))
            self._places = _places(self._matrix, self._pattern)
        self._matrix.data[:] = 0
        fem.assemble_matrix(self._matrix, self._form(term, constant, domains))
        return self._matrix.data[self._places].copy()


def _places(matrix: Any, pattern: Pattern) -> Indices | slice:
    """On several ranks dolfinx keeps room for the entries that other ranks would send."""
    if len(matrix.indices) == len(pattern.columns):
        return slice(None)
    rows = np.repeat(np.arange(len(matrix.indptr) - 1), np.diff(matrix.indptr))
    wanted = (pattern.rows.astype(np.int64) << 32) + pattern.columns
    return np.searchsorted((rows << 32) + matrix.indices, wanted)


@cache
def _kernels(geometry: Any, element: Any, on_facets: bool, degree: int) -> dict[str, _Kernel]:
    """All the terms over cells, or all those over facets, compiled together."""
    mesh, cell = ufl.Mesh(geometry), element.cell_type
    dimension, coordinates = mesh.topological_dimension, mesh.geometric_dimension
    points, weights = reference_rule(dimension - on_facets, degree)
    rule = {"quadrature_rule": "custom", "quadrature_points": points, "quadrature_weights": weights}
    if on_facets:
        # dolfinx has no Function at the points of facets. This one has a dof for each, or more.
        carrier = basix.ufl.element(
            "DG", cell, degree // 2 + dimension - 2, basix.LagrangeVariant.legendre
        )
        measure = ufl.Measure("ds", mesh, 0, metadata=rule if dimension > 1 else {})
    else:
        carrier = basix.ufl.quadrature_element(cell, points=points, weights=weights)
        measure = ufl.Measure("dx", mesh, metadata=rule)
    space, a = ufl.FunctionSpace(mesh, element), ufl.Coefficient(ufl.FunctionSpace(mesh, carrier))
    u, w = ufl.TrialFunction(space), ufl.TestFunction(space)
    terms = {name: term for name, term in TERMS.items() if term.on_facets == on_facets}
    constants = [ufl.Constant(mesh, (coordinates,) * term.rank) for term in terms.values()]
    forms = [term.form(a, k, u, w, measure) for term, k in zip(terms.values(), constants)]
    return {name: _Kernel(form, a, k) for name, form, k in zip(terms, compiled(forms), constants)}
