"""The whole trajectory from one factorisation, with its tangent and its adjoint.

With H = M + tau A, the step Z v solves H y = M v at the free dofs. Its eigenvalues are
z = 1/(1 + tau lam), so u(t) = Sum_j c_j(t) v_j with v_j = T_j(2Z - 1) v_0 and the coefficients
of an `Expansion`. The tangent differentiates that recurrence, and the adjoint is its transpose.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
from numba import njit

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.pde.expansion import Expansion
from fempde.pde.forcing import Forcing
from fempde.pde.solvers import SolverFailure
from fempde.pde.system import System

# Up to this many dofs, as on most rods, Z is a dense matrix and the recurrence one compiled loop.
# A call for each solve would cost several times the arithmetic.
MOST_DENSE = 128


class FlowTooFast(SolverFailure, InputError):
    """The recurrence's vectors grew so much that the series cannot be trusted."""


@dataclass(frozen=True, eq=False)
class Derivatives:
    """The gradient of Sum sources . vectors. Each is this rank's part."""

    numbers: Array
    absorption: Array  # in f at the quadrature points
    initial: Array  # in the first start vector


class Propagator:
    """The Chebyshev recurrence at one value of the numbers and of f."""

    def __init__(self, system: System, expansion: Expansion, numbers: Array, absorption: Array):
        self.system, self.terms, self.tau = system, expansion.terms, expansion.tau
        self.numbers, self.headroom, self._shrink = numbers, expansion.headroom, expansion.shrink
        self.entries = system.operator(numbers, absorption)
        self.entries *= self.tau
        self.entries += system.mass
        self.solve = system.factorise(self.entries)
        self._dense: Array | None = None  # Z, for vectors that are rows
        if 0 < system.size <= MOST_DENSE and system.comm.size == 1:
            step = self.solve(system.weigh(np.eye(system.size)))
            self._dense = np.ascontiguousarray(step)

    def start(self, initial: Array, values: Array, loads: Array) -> Array:
        """v_0: the initial state, and one implicit step under each boundary value and load."""
        if not len(values):
            return initial[None]
        loads = self.tau * loads - self.system.multiply(self.entries, values)
        return np.vstack([initial, values + self.solve(loads)])

    def expand(
        self,
        start: Array,
        steps: Array | None = None,
        less: Callable[[int], Array] | None = None,
    ) -> Array:
        """v_j by (term, vector, dof). `steps` receives each Z v_j; `less(j)` comes off its load."""
        vectors = np.empty((self.terms, *start.shape))
        vectors[0] = start
        if self._dense is not None and less is None:
            _expand(
                self._dense,
                self._shrink,
                vectors,
                np.empty_like(vectors) if steps is None else steps,
            )
            return vectors
        for j in range(self.terms - 1):
            loads = self.system.weigh(vectors[j])
            if less is not None:
                loads -= less(j)
            step = self.solve(loads)
            a, b, c = (4.0, 2.0, 1.0) if j else (2.0, 1.0, 0.0)
            _combine(
                a * self._shrink, step, b, vectors[j], c, vectors[max(j - 1, 0)], vectors[j + 1]
            )
            if steps is not None:
                steps[j] = step
        return vectors

    def contract(self, sources: Array) -> tuple[Array, Array]:
        """The transpose of `expand`, by Clenshaw's recurrence. `sources` is used up.

        Returns the gradient in the start vectors and the multiplier of each step's equation.
        """
        ahead, current = np.zeros_like(sources[0]), sources[-1].copy()
        if self._dense is not None:
            sources = np.ascontiguousarray(sources)
            current = _contract(self._dense.T.copy(), self._shrink, current, ahead, sources)
            loads = sources[:-1].reshape(-1, self.system.size)
            loads[:] = self.solve(loads, True)
            return current, sources
        for j in range(self.terms - 2, -1, -1):
            a, b = (4.0, 2.0) if j else (2.0, 1.0)
            multiplier = self.solve(a * self._shrink * current, True)
            pushed = self.system.weigh(multiplier)
            _step_back(b, multiplier, pushed, current, ahead, sources[j])
            ahead, current = current, ahead
        return current, sources


class Trajectory:
    """The vectors v_j of every input, by (term, input, dof), and their derivatives."""

    def __init__(
        self, propagator: Propagator, forcing: Forcing, initial: Array | float = 0.0
    ) -> None:
        """`initial` is added to the forcing's own initial state."""
        self.propagator, self.forcing = propagator, forcing
        own, values, loads = forcing.at(propagator.numbers)
        start = propagator.start(own + initial, values, loads)
        # Whatever H was solved for: each step and, last, the starts that are not the initial state.
        self._solved = np.empty((propagator.terms, *start.shape))
        self._solved[-1], self._solved[-1, 0] = start, 0
        self.vectors = propagator.expand(start, steps=self._solved)
        if not propagator.system.symmetric:
            self._check_growth()

    def tangent(self, dnumbers: Array, dabsorption: Array) -> Array:
        """dv_j by (term, direction, input, dof), from d(Z v) = H^-1 (M dv - dH Z v)."""
        propagator, forcing = self.propagator, self.forcing
        change = propagator.system.perturbation(
            propagator.numbers, propagator.tau * dnumbers, propagator.tau * dabsorption
        )
        start = np.zeros((len(dnumbers), *self.vectors.shape[1:]))
        if forcing.has_unknowns:
            dweights = dnumbers @ forcing.weights(propagator.numbers)[1].T
            for direction in np.flatnonzero(dweights.any(axis=1)):
                start[direction] = propagator.start(*forcing.combined(dweights[direction]))
        return self._tangent(change, start)

    def merged(self, merging: Array) -> Trajectory:
        """For the tangents in f of these sums of the inputs, by (sum, input)."""
        other = copy(self)
        other.vectors, other._solved = merging @ self.vectors, merging @ self._solved
        return other

    def tangent_along(self, matrices: Array, masses: Array | None = None) -> Array:
        """As `tangent`, for changes of A itself, by (direction, entry), and perhaps of M."""
        held = self.propagator.tau * np.asarray(matrices) + (0 if masses is None else masses)
        change = partial(self.propagator.system.multiply_each, held)
        return self._tangent(change, np.zeros((len(matrices), *self.vectors.shape[1:])), masses)

    def adjoint(self, sources: Array) -> Derivatives:
        """`sources` has the shape of `vectors`, and is used up."""
        propagator, system, tau = self.propagator, self.propagator.system, self.propagator.tau
        by_start, multipliers = propagator.contract(sources)
        multipliers[-1, 0] = 0
        if len(by_start) > 1:
            multipliers[-1, 1:] = propagator.solve(by_start[1:].copy(), True)
        numbers, absorption = system.sensitivity(propagator.numbers, multipliers, self._solved)
        numbers *= -tau
        if self.forcing.has_unknowns:
            by_loads = multipliers[-1, 1:]
            by_values = by_start[1:] - system.multiply(propagator.entries, by_loads, True)
            numbers += self.forcing.gradient(
                propagator.numbers, by_start[0], by_values, tau * by_loads
            )
        return Derivatives(numbers, -tau * absorption, by_start[0])

    def _tangent(
        self, change: Callable[[Array], Array], start: Array, masses: Array | None = None
    ) -> Array:
        """`change` multiplies by dH, and `start` is what the inputs' own change adds to v_0."""
        propagator, (directions, inputs, size) = self.propagator, start.shape
        flat = start.reshape(directions * inputs, size)  # a rank may have no dofs

        def less(j: int) -> Array:
            loads = change(self._solved[j])
            if masses is not None and j >= 0:
                loads = loads - propagator.system.multiply_each(masses, self.vectors[j])
            return loads.reshape(flat.shape)

        if inputs > 1:
            flat -= propagator.solve(less(-1))
        return propagator.expand(flat, less=less).reshape(propagator.terms, *start.shape)

    def _check_growth(self) -> None:
        """Without a flow no vector is larger than the first, and the scalar tail is the error."""
        ends = np.abs(self.vectors[[0, 1, -2, -1]]).max(axis=2, initial=0)
        if (comm := self.propagator.system.comm).size > 1:
            ends = np.max(comm.allgather(ends), axis=0)
        if not (ends[2:] <= self.propagator.headroom * ends[:2].max(axis=0)).all():
            raise FlowTooFast(
                "velocity: the flow is too fast for the method. The limit is a Peclet number "
                "v L/D of about 30."
            )


@njit(cache=True)
def _combine(a: float, x: Array, b: float, y: Array, c: float, z: Array, out: Array) -> None:
    for k in range(x.shape[0]):
        for i in range(x.shape[1]):
            out[k, i] = a * x[k, i] - b * y[k, i] - c * z[k, i]


@njit(cache=True)
def _step_back(
    b: float, multiplier: Array, pushed: Array, current: Array, ahead: Array, source: Array
) -> None:
    """The next term goes over `ahead`, and the multiplier over the source that it used."""
    for k in range(source.shape[0]):
        for i in range(source.shape[1]):
            ahead[k, i] = source[k, i] + pushed[k, i] - b * current[k, i] - ahead[k, i]
            source[k, i] = multiplier[k, i]


@njit(cache=True)
def _product(block: Array, matrix: Array, out: Array) -> None:
    out[:] = 0
    for k in range(len(block)):
        for i in range(len(matrix)):
            for m in range(len(matrix)):
                out[k, m] += block[k, i] * matrix[i, m]


@njit(cache=True)
def _expand(dense: Array, shrink: float, vectors: Array, steps: Array) -> None:
    for j in range(len(vectors) - 1):
        a, b, c = (4.0, 2.0, 1.0) if j else (2.0, 1.0, 0.0)
        _product(vectors[j], dense, steps[j])
        _combine(a * shrink, steps[j], b, vectors[j], c, vectors[max(j - 1, 0)], vectors[j + 1])


@njit(cache=True)
def _contract(dense: Array, shrink: float, current: Array, ahead: Array, sources: Array) -> Array:
    """Each source gives way to the load whose solution is that step's multiplier."""
    pushed = np.empty_like(current)
    for j in range(len(sources) - 2, -1, -1):
        a, b = (4.0, 2.0) if j else (2.0, 1.0)
        loads = a * shrink * current
        _product(loads, dense, pushed)
        _step_back(b, loads, pushed, current, ahead, sources[j])
        ahead, current = current, ahead
    return current
