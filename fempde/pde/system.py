"""The equation in space: M du/dt = -A(theta, f) u + loads, with some dofs held fixed."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from fempde.arrays import Array, Indices
from fempde.pde.equation import Equation
from fempde.pde.solvers import Solve, make_solver
from fempde.pde.space import Space
from fempde.pde.sparse import Pattern, clear
from fempde.runtime.ranks import Comm, total


class System(Protocol):
    """All that the propagator asks of linear algebra, whether sparse, distributed or dense."""

    comm: Comm
    size: int
    unknowns: int
    mass: Array

    def operator(self, numbers: Array, absorption: Array) -> Array:
        """The entries of A = (theta/2) K + M_f + transfer, from f at the quadrature points."""

    def multiply(self, entries: Array, block: Array) -> Array: ...

    def weigh(self, block: Array) -> Array:
        """M times the block."""

    def factorise(self, entries: Array) -> Solve:
        """The solve with zero at the fixed dofs. It may overwrite its loads there."""

    def perturbation(
        self, numbers: Array, dnumbers: Array, dabsorption: Array
    ) -> Callable[[Array], Array]:
        """The map from a block to dA times it, by (direction, vector, dof)."""

    def sensitivity(self, numbers: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """The derivatives of Sum left . A right in theta and in f, for this rank's cells."""

    def sample(self, fields: Array) -> Array:
        """Fields at the quadrature points, from their values at the nodes."""

    def sample_transposed(self, values: Array) -> Array: ...


class SparseSystem:
    """The system on a finite element space."""

    def __init__(self, space: Space, equation: Equation) -> None:
        self.space, self.comm = space, space.comm
        self.size, self.unknowns = space.size, space.unknowns
        self.mass, self.stiffness = space.mass, space.stiffness()
        self.transfer = np.zeros_like(self.mass)
        for condition in equation.of_kind("transfer"):
            assert condition.field is not None
            rule = space.facet_rule(condition.facets(space.mesh))
            transfer = condition.field.at_least(0, rule.points)
            self.transfer += space.assemble_on("transfer", transfer, rule)
        self._on_transfer = np.flatnonzero(self.transfer)
        # Where two boundaries with values meet, the later one has the dof.
        self.holder = np.full(space.size, -1)
        for index, condition in enumerate(equation.conditions):
            if condition.kind in ("value", "inferred"):
                self.holder[space.on_facets(condition.facets(space.mesh))] = index
        self.fixed: Indices = np.flatnonzero(self.holder >= 0)
        self._solver = make_solver(space, self.holder >= 0)

    def operator(self, numbers: Array, absorption: Array) -> Array:
        entries = self.space.interior.mass(absorption)
        entries += numbers[0] * self.stiffness
        entries[self._on_transfer] += self.transfer[self._on_transfer]
        return entries

    def multiply(self, entries: Array, block: Array) -> Array:
        return self.space.pattern.multiply(entries, block)

    def weigh(self, block: Array) -> Array:
        pattern, entries = self._compact_mass
        return pattern.multiply(entries, block)

    def factorise(self, entries: Array) -> Solve:
        solve, fixed = self._solver.factorise(entries), self.fixed

        def held(loads: Array) -> Array:
            clear(loads, fixed)
            return solve(loads)

        return held if len(fixed) else solve

    def perturbation(
        self, numbers: Array, dnumbers: Array, dabsorption: Array
    ) -> Callable[[Array], Array]:
        matrices = self.space.interior.mass(dabsorption)
        for direction in np.flatnonzero(dnumbers[:, 0]):
            matrices[direction] += dnumbers[direction, 0] * self.stiffness
        return lambda block: self.space.pattern.multiply_each(matrices, block)

    def sensitivity(self, numbers: Array, left: Array, right: Array) -> tuple[Array, Array]:
        entries = self.space.pattern.outer(left, right)
        return np.array([entries @ self.stiffness]), self.space.interior.mass_transposed(entries)

    def sample(self, fields: Array) -> Array:
        return self.space.interior.evaluate(fields)

    def sample_transposed(self, values: Array) -> Array:
        return self.space.interior.evaluate_transposed(values)

    def project(self, loads: Array) -> Array:
        """The fields that have these loads at the free dofs, and are zero at the fixed ones."""
        return self.factorise(self.mass)(loads.copy())

    def inner(self, left: Array, right: Array) -> Array:
        """The L2 inner products of two blocks of fields, by (left, right)."""
        return total(self.comm, left @ self.weigh(right).T)

    @cached_property
    def _compact_mass(self) -> tuple[Pattern, Array]:
        """Without the entries that are zero but for rounding: a quarter of them at degree 2."""
        matrix = self.space.pattern.matrix(self.mass.copy())
        matrix.data[np.abs(matrix.data) < 1e-14 * matrix.diagonal()[self.space.pattern.rows]] = 0
        matrix.eliminate_zeros()
        return Pattern.of(matrix), matrix.data

    @cached_property
    def measure(self) -> float:
        return float(total(self.comm, self.space.interior.weights.sum(keepdims=True)).item())
