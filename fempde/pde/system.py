"""The equation in space: M du/dt = -A(numbers, f) u + loads, with some dofs held fixed."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from fempde.arrays import Array, Indices
from fempde.pde.equation import Equation
from fempde.pde.operator import Operator
from fempde.pde.solvers import Solve, make_solver
from fempde.pde.space import Space
from fempde.pde.sparse import Pattern, clear
from fempde.runtime.ranks import Comm, total


class System(Protocol):
    """All that the propagator asks of linear algebra, whether sparse, distributed or dense."""

    comm: Comm
    size: int
    unknowns: int
    symmetric: bool
    mass: Array

    def operator(self, numbers: Array, absorption: Array) -> Array:
        """The entries of A, from f at the quadrature points. It may raise SolverFailure."""

    def multiply(self, entries: Array, block: Array, transposed: bool = False) -> Array: ...

    def multiply_each(self, matrices: Array, block: Array) -> Array:
        """By (matrix, vector, dof)."""

    def weigh(self, block: Array) -> Array:
        """M times the block."""

    def factorise(self, entries: Array) -> Solve:
        """The solve with zero at the fixed dofs. It may overwrite its loads there."""

    def perturbation(
        self, numbers: Array, dnumbers: Array, dabsorption: Array
    ) -> Callable[[Array], Array]:
        """The map from a block to dA times it, by (direction, vector, dof)."""

    def sensitivity(self, numbers: Array, left: Array, right: Array) -> tuple[Array, Array]:
        """The derivatives of Sum left . A right in the numbers and in f, for this rank's cells."""

    def sample(self, fields: Array) -> Array:
        """Fields at the quadrature points, from their values at the nodes."""

    def sample_transposed(self, values: Array) -> Array: ...


class SparseSystem:
    """The system on a finite element space."""

    def __init__(self, space: Space, equation: Equation) -> None:
        self.space, self.comm = space, space.comm
        self.size, self.unknowns = space.size, space.unknowns
        self.terms = Operator(space, equation)
        self.symmetric, self.entries_of = self.terms.symmetric, self.terms.entries_of
        # The capacity and the radius weigh every integral over cells.
        weighted = equation.capacity or equation.geometry
        self.interior = space.interior.weighted(self.terms.density) if weighted else space.interior
        self.mass = self.entries_of("mass") if weighted else space.mass
        # Where two boundaries with values meet, the later one has the dof.
        self.holder = np.full(space.size, -1)
        for index, condition in enumerate(equation.conditions):
            if condition.kind in ("value", "inferred"):
                self.holder[space.on_facets(condition.facets(space.mesh))] = index
        self.fixed: Indices = np.flatnonzero(self.holder >= 0)
        self._solver = make_solver(space, self.holder >= 0, self.symmetric)

    def operator(self, numbers: Array, absorption: Array) -> Array:
        self.terms.check(numbers)
        entries = self.interior.mass(absorption)
        for weight, matrix in zip(self.terms.at(numbers)[0], self.terms.matrices):
            entries += weight * matrix
        return entries

    def multiply(self, entries: Array, block: Array, transposed: bool = False) -> Array:
        pattern = self.space.pattern
        return (pattern.multiply_transposed if transposed else pattern.multiply)(entries, block)

    def multiply_each(self, matrices: Array, block: Array) -> Array:
        return self.space.pattern.multiply_each(matrices, block)

    def weigh(self, block: Array) -> Array:
        pattern, entries = self._compact_mass
        return pattern.multiply(entries, block)

    def factorise(self, entries: Array) -> Solve:
        solve, fixed = self._solver.factorise(entries), self.fixed

        def held(loads: Array, transposed: bool = False) -> Array:
            clear(loads, fixed)
            return solve(loads, transposed)

        return held if len(fixed) else solve

    def perturbation(
        self, numbers: Array, dnumbers: Array, dabsorption: Array
    ) -> Callable[[Array], Array]:
        matrices, dweights = self.interior.mass(dabsorption), dnumbers @ self.terms.at(numbers)[1].T
        for direction in np.flatnonzero(dweights.any(axis=1)):
            matrices[direction] += dweights[direction] @ self.terms.matrices
        return lambda block: self.multiply_each(matrices, block)

    def sensitivity(self, numbers: Array, left: Array, right: Array) -> tuple[Array, Array]:
        entries = self.space.pattern.outer(left, right)
        by_number = self.terms.matrices @ entries @ self.terms.at(numbers)[1]
        return by_number, self.interior.mass_transposed(entries)

    def sample(self, fields: Array) -> Array:
        return self.space.interior.evaluate(fields)

    def sample_transposed(self, values: Array) -> Array:
        return self.space.interior.evaluate_transposed(values)

    def project(self, loads: Array) -> Array:
        """The fields that have these loads at the free dofs, and are zero at the fixed ones."""
        return self.factorise(self.mass)(loads.copy())

    def fit(self, values: Array) -> Array:
        """The projections of fields that are given by (field, point of `space.fine`)."""
        rule, density = self.space.fine, self.terms.density_at(self.space.fine)
        if not self.terms.equation.capacity:
            return self.project(rule.load(values * density))
        # The two rules see a jump of the capacity in different places, so M weighs all that it can.
        smooth = self.represent(rule.load(values))
        return self.project(
            self.weigh(smooth) + rule.load((values - rule.evaluate(smooth)) * density)
        )

    def diffusivity(self, numbers: Array) -> Array:
        """D at the quadrature points, averaged over the axes."""
        return self.terms.coefficient("diffusion", numbers).mean(axis=0)

    def mean_diffusivity(self, numbers: Array) -> float:
        return self.mean(self.diffusivity(numbers))

    def peclet(self, numbers: Array) -> float:
        """The greatest speed times the diameter, over the mean of D."""
        speeds = np.linalg.norm(self.terms.coefficient("advection", numbers), axis=0)
        fastest = max(self.comm.allgather(float(speeds.max(initial=0))))
        return fastest * self.space.mesh.diameter / self.mean_diffusivity(numbers)

    def mean(self, values: Array) -> float:
        """The mean over the volume, of values at the quadrature points."""
        rule = self.space.interior
        volumes = rule.weights.ravel() * self.terms.equation.radial(rule.points)
        integral, volume = total(self.comm, np.array([volumes @ values, volumes.sum()]))
        return float(integral / volume)

    def represent(self, loads: Array) -> Array:
        """The fields that have these loads at all the dofs, in plain L2."""
        solver = make_solver(self.space, np.zeros(self.size, bool))
        return solver.factorise(self.space.mass)(loads)

    def inner(self, left: Array, right: Array) -> Array:
        """The inner products in M of two blocks of fields, by (left, right)."""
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
        return float(total(self.comm, self.interior.weights.sum(keepdims=True)).item())
