"""The terms of A other than absorption, as Sum_k a_k(numbers) A_k. Each A_k is assembled once."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices, Mask
from fempde.errors import InputError
from fempde.pde.affine import weighted_fields
from fempde.pde.equation import Coefficient, Equation
from fempde.pde.fields import Field
from fempde.pde.forms import TERMS
from fempde.pde.solvers import SolverFailure
from fempde.pde.space import Integrator, Space
from fempde.pde.weights import Weights

ROUNDING = 1e-6  # of its greatest value, by which a coefficient that may vanish may fall below zero

type Given = Array | float | Callable[[Array], Array]
"""A coefficient at the quadrature points, or a function of those points."""


class WrongSign(SolverFailure, InputError):
    """A search steps back from it. Where nothing can, it is a fault of the input."""


@dataclass(frozen=True, eq=False)
class _Sign:
    """A coefficient with unknowns is `weights[rows] @ table`, and must not be negative."""

    name: str
    rows: Indices
    table: Array
    strict: bool

    @property
    def is_safe(self) -> bool:
        """Whether it holds for any positive weights."""
        return bool((self.table >= 0).all()) and self.holds(np.ones(self.rows.max() + 1))

    def holds(self, weights: Array) -> bool:
        values = weights[self.rows] @ self.table
        least = values.min(initial=np.inf)
        return bool(least > 0 or (not self.strict and least >= -ROUNDING * values.max()))


class Operator:
    """`matrices` has the entries of each A_k, by its row in `weights`."""

    def __init__(self, space: Space, equation: Equation) -> None:
        self.space, self.equation, self.weights = space, equation, Weights(equation.numbers)
        self.density = self.density_at(space.interior)
        self._signs: list[_Sign] = []
        self.symmetric = True
        matrices: dict[int, Array] = defaultdict(lambda: np.zeros(len(space.pattern.columns)))
        sums: dict[tuple[str, int | None, int], Array]
        sums = defaultdict(lambda: np.zeros(len(space.interior.points)))
        for each in equation.coefficients:
            inside = self._inside(each, space.interior)
            for row, values in self._tables(each.term, each.field, space.interior.points[inside]):
                sums[each.term, each.axis, row][inside] += values
        for (term, axis, row), values in sums.items():
            if space.comm.allreduce(int(values.any())):
                matrices[row] += self.entries_of(term, values, axis=axis)
                self.symmetric &= TERMS[term].symmetric
        for condition in equation.of_kind("transfer"):
            assert condition.field is not None
            facets = condition.facets(space.mesh)
            points = space.facet_rule(facets).points
            for row, values in self._tables("transfer", condition.field, points):
                matrices[row] += self.entries_of("transfer", values, facets=facets)
        # Then positive weights need no further check, as with D alone or with layers.
        self._safe = all(space.comm.allgather(all(each.is_safe for each in self._signs)))
        self.rows = np.array(sorted(matrices))
        self.matrices = np.array([matrices.pop(row) for row in self.rows])

    def at(self, numbers: Array) -> tuple[Array, Array]:
        """The weight of each matrix, and their Jacobian by (matrix, number)."""
        weights, jacobian = self.weights(numbers)
        return weights.take(self.rows), jacobian.take(self.rows, axis=0)

    def check(self, numbers: Array) -> None:
        """Raises WrongSign if a coefficient has the wrong sign somewhere."""
        weights, comm = self.weights(numbers)[0], self.space.comm
        if self._safe and min(weights.tolist()) > 0:
            return
        for sign in self._signs:
            holds = sign.holds(weights)
            if not (all(comm.allgather(holds)) if comm.size > 1 else holds):
                wrong = "not positive everywhere" if sign.strict else "negative"
                at = self.weights.numbers.described(numbers)
                raise WrongSign(f"{sign.name} is {wrong} at {at}")

    def entries_of(
        self,
        term: str,
        coefficient: Given = 1.0,
        *,
        axis: int | None = None,
        constant: ArrayLike | None = None,
        facets: Indices | None = None,
    ) -> Array:
        """The matrix of a term of `forms`, with the capacity and the radius that belong in it.

        Its direction is `axis`, or any `constant` vector or tensor, or else isotropic.
        """
        space = self.space
        if TERMS[term].on_facets:
            rule = space.facet_rule(space.mesh.exterior if facets is None else facets)
            values = coefficient(rule.points) if callable(coefficient) else coefficient
            return space.assemble_on(term, values * self.equation.radial(rule.points), rule)
        if axis is not None:
            unit = np.eye(space.mesh.points.shape[1])[axis]
            constant = np.outer(unit, unit) if TERMS[term].rank == 2 else unit
        values = coefficient(space.interior.points) if callable(coefficient) else coefficient
        return space.assemble(term, values * self.density, constant)

    def coefficient(self, term: str, numbers: Array) -> Array:
        """D or v at the quadrature points, by (axis, point)."""
        rule, named = self.space.interior, self.weights.numbers.named(numbers)
        values = np.zeros(rule.points.T.shape)
        for each in self.equation.coefficients:
            if each.term == term:
                inside, axis = self._inside(each, rule), each.axis
                along = values if axis is None else values[axis : axis + 1]
                along[:, inside] = each.field.given(named)(rule.points[inside])
        return values

    def density_at(self, rule: Integrator) -> Array:
        """The capacity times the radial weight, at the points of a rule over all the cells."""
        density = self.equation.radial(rule.points)
        for each in self.equation.capacity:
            inside = self._inside(each, rule)
            density[inside] *= each.field.positive(rule.points[inside])
        return density

    def _inside(self, coefficient: Coefficient, rule: Integrator) -> Mask | slice:
        if coefficient.region is None:
            return slice(None)
        cells = np.isin(self.space.cells, self.space.mesh.regions[coefficient.region])
        return np.repeat(cells, rule.weights.shape[1])

    def _tables(self, term: str, field: Field, points: Array) -> list[tuple[int, Array]]:
        """The field's plain parts at the points, each with its row. Its sign is noted."""
        sign = TERMS[term].sign
        if sign and not field.unknowns:
            return [
                (0, field.positive(points) if sign == "positive" else field.at_least(0, points))
            ]
        parts = weighted_fields(field, self.weights, self.space.comm, points)
        tables = [(row, part(points)) for row, part in parts]
        if sign and tables:
            table = np.array([values for _, values in tables])
            if len(points) and len(table) == 1:
                table = np.array([[table.min(), table.max()]])
            elif len(points):  # most neighbours in a layer are alike
                table = table[:, np.r_[True, np.diff(table).any(axis=0)]]
            rows = np.array([row for row, _ in tables])
            self._signs.append(_Sign(field.name, rows, table, sign == "positive"))
        return tables
