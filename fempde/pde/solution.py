"""The solution at one value of the numbers and of f, with its tangent and its adjoint."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from dolfinx import fem
from petsc4py import PETSc

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.messages import suggestion
from fempde.inputs.observations import Observations
from fempde.pde.equation import Condition, Equation
from fempde.pde.expansion import Expansion
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.pde.forcing import Forcing
from fempde.pde.overlooked import overlooked
from fempde.pde.propagator import FlowTooFast, Propagator, Trajectory
from fempde.pde.solvers import SolverFailure
from fempde.pde.spacetime import SpaceTimeField, Window, since
from fempde.pde.sparse import Pattern
from fempde.pde.system import SparseSystem
from fempde.runtime.ranks import total

FALLEN = 1e-2  # of u's greatest initial value, below which the error is made relative to u again


@dataclass(frozen=True, eq=False)
class Run:
    """The recurrence for one window of times, with its coefficients by (time, term, input)."""

    times: Indices
    coefficients: Array
    trajectory: Trajectory

    def window(self, vectors: Array) -> Window:
        coefficients = self.coefficients.reshape(len(self.times), -1)
        return Window(self.times, coefficients, vectors.reshape(coefficients.shape[1], -1))


class Solution(SpaceTimeField):
    """u. Its error in time is below `tolerance`, relative to the inputs, at whatever times."""

    def __init__(
        self,
        system: SparseSystem,
        equation: Equation,
        numbers: Array,
        absorption: Field,
        tolerance: float,
    ) -> None:
        assert equation.initial is not None
        self.system, self.equation, self.tolerance = system, equation, tolerance
        self.numbers, self.absorption = numbers, absorption
        self.parameters = equation.numbers.named(numbers)
        self.theta = 2 * self.parameters["D"] if "D" in self.parameters else None
        self._f = absorption(system.space.interior.points)
        with as_bad_input(system, numbers):
            system.terms.check(numbers)
            change, self._ambient_gradient = equation.ambient_at(numbers)
        self.mesh_change: float | None = None  # relative, from the mesh before, if one was chosen
        self._latest: tuple[Array, list[Run]] = np.zeros(0), []
        self.space, self.initial = system.space, equation.initial.given(self.parameters)
        self.start, self.level = equation.start, equation.ambient + change

    @property
    def growth(self) -> float:
        """A bound on the rate at which u grows by itself."""
        return max(-self._lowest_f, 0.0)

    def matrices(self) -> tuple[PETSc.Mat, PETSc.Mat]:
        """M and A of M du/dt + A (u - ambient) = loads, with no boundary values imposed.

        They act on the dofs of `function(t)`.
        """
        operator = self.system.operator(self.numbers, self._f)
        return self.space.petsc_matrix(self.system.mass), self.space.petsc_matrix(operator)

    def overlooked(self, times: Array) -> float:
        """The share of an input's variation that falls between the mesh's points, if it matters."""
        return overlooked(self.system, self.numbers, self.absorption, times)

    def windows(self, times: Array) -> Iterator[Window]:
        return (run.window(run.trajectory.vectors) for run in self.runs(times))

    def runs(self, times: Array) -> list[Run]:
        """For sorted, positive times since the start. Past three decades, windows are cheaper."""
        if not np.array_equal(times, self._latest[0]):
            decades = np.log10(times.max(initial=0) / times)
            window = decades // 2 * (decades.max(initial=0) > 3)
            parts = [np.flatnonzero(window == each) for each in np.unique(window)]
            with as_bad_input(self.system, self.numbers):
                self._latest = times, [self._run(rows, times[rows]) for rows in parts]
        return self._latest[1]

    def tangent(
        self,
        dtheta: float = 0.0,
        dabsorption: FieldLike = 0.0,
        dinitial: FieldLike | None = None,
        dboundary: FieldLike | None = None,
        dunknowns: Mapping[str, float] | None = None,
    ) -> SpaceTimeField:
        """The derivative of u along a change of its parameters.

        Args:
            dtheta: The change in theta, which is twice that in D.
            dabsorption: The change in f, a field.
            dinitial: The change in u0, a field.
            dboundary: The change in the values on every boundary that has values, a field.
            dunknowns: The changes in named unknowns, by name.
        """
        dnumbers = self._direction(dtheta, dunknowns)
        df = as_field(dabsorption, "dabsorption")(self.space.interior.points)
        linear = self._response_to(dinitial, dboundary)

        def windows(times: Array) -> Iterator[Window]:
            driven = linear.runs(times) if linear else []
            for index, run in enumerate(self.runs(times)):
                parts = [run.window(run.trajectory.tangent(dnumbers[None], df[None]))]
                parts += [
                    each.window(each.trajectory.vectors) for each in driven[index : index + 1]
                ]
                coefficients = np.hstack([part.coefficients for part in parts])
                yield Window(run.times, coefficients, np.vstack([part.vectors for part in parts]))

        def initial(x: Array, t: Array) -> Array:
            stated = linear.initial(x.T) if linear else 0.0
            return stated + dnumbers @ self.equation.initial_at(x.T)(self.numbers)[1]

        level = float(dnumbers @ self._ambient_gradient)
        return SpaceTimeField(self.space, windows, Field("dinitial", initial), self.start, level)

    def adjoint(self, residual: Observations) -> Sensitivity:
        """The derivatives of Sum_i residual_i u(x_i, t_i), from one pass backwards.

        Args:
            residual: The weight of u at each point and time, as the values of readings.
        """
        return Sensitivity(self, residual)

    def _direction(self, dtheta: float, dunknowns: Mapping[str, float] | None) -> Array:
        names, changes = self.equation.names, dict(dunknowns or {})
        if dtheta:
            changes["D"] = changes.get("D", 0) + dtheta / 2
        for name in changes.keys() - names:
            raise InputError(f"no unknown is called {name!r}. {suggestion(name, names)}")
        return np.array([changes.get(name, 0.0) for name in names], dtype=float)

    def _run(self, rows: Indices, times: Array) -> Run:
        system = self.system
        forcing = Forcing.of(system, self.equation, times[-1], self.tolerance)
        sizes = np.maximum(forcing.sizes, 1e-3)
        lowest = self._lowest_f if self._lowest_f * times[-1] > -1 else self._slowest_rate
        expansion = Expansion.choose(
            forcing.response, sizes, times, self.tolerance, max(-lowest, 0.0)
        )
        coefficients = expansion.coefficients(forcing.response, times)

        def run(rate: float) -> Run:
            trajectory = Trajectory(
                Propagator(system, expansion, self.numbers, self._f - rate), forcing
            )
            return Run(rows, coefficients * np.exp(-rate * times)[:, None, None], trajectory)

        plain = run(0.0)
        if len(forcing.values):
            return plain
        vectors = plain.trajectory.vectors[:, 0]
        peak = max(system.comm.allgather(np.abs(vectors[0]).max(initial=0)))
        last = coefficients[-1, :, :1].T @ vectors
        if system.inner(last, last) >= (FALLEN * peak) ** 2 * system.measure:
            return plain
        # u has fallen by orders. With its slowest rate taken out, the error is relative to u again.
        return run(self._slowest_rate)

    @cached_property
    def _lowest_f(self) -> float:
        return min(self.system.comm.allgather(float(self._f.min(initial=np.inf))))

    @cached_property
    def _slowest_rate(self) -> float:
        """A little under the lowest eigenvalue, by inverse iteration. With a flow, the least f."""
        system, rate = self.system, self._lowest_f
        gentle = 2e-3 * system.mean_diffusivity(self.numbers) / self.space.mesh.diameter**2
        mode: Array = np.ones((1, system.size))
        # The second pass starts nine tenths of the way, and converges fast.
        for _ in range(2 * system.symmetric):
            operator = system.operator(self.numbers, self._f - rate)
            solve = system.factorise(operator + gentle * system.mass)
            for _ in range(15):
                mode = solve(system.weigh(mode))
                mode /= np.sqrt(system.inner(mode, mode)) + 1e-300
            rate += 0.9 * total(system.comm, mode @ system.multiply(operator, mode).T).item()
        return rate

    def _response_to(
        self, initial: FieldLike | None, boundary: FieldLike | None
    ) -> Solution | None:
        """u is linear in these, so its derivative solves the equation that has nothing else."""
        if initial is None and boundary is None:
            return None
        held = as_field(0.0 if boundary is None else boundary, "dboundary", timed=True)
        conditions = tuple(
            replace(each, field=held) if each.kind == "value" else Condition(each.name, "no-flux")
            for each in self.equation.conditions
        )
        start = as_field(0.0 if initial is None else initial, "dinitial")
        equation = replace(self.equation.unforced, initial=start, conditions=conditions)
        return Solution(self.system, equation, self.numbers, self.absorption, self.tolerance)


@contextmanager
def as_bad_input(system: SparseSystem, numbers: Array) -> Iterator[None]:
    """Where the user gave the numbers, a failure at them is a fault of the input."""
    try:
        yield
    except FlowTooFast:
        raise InputError(
            f"velocity: the flow is too fast for the method. Its Peclet number v L/D is "
            f"{system.peclet(numbers):.3g}, and the limit is about 30, or more over a short time."
        ) from None
    except SolverFailure as error:
        raise InputError(str(error)) from None


class Sensitivity:
    """The adjoint of a solution for weights at points and times. Fields are gradients in L2.

    `parameters` has the derivative in each open number, and `theta` is half of that in D.
    """

    def __init__(self, solution: Solution, residual: Observations) -> None:
        self._solution, self._residual, space = solution, residual, solution.space
        self._matrix = space.evaluation(*space.mesh.locate(residual.sensors, residual.describe))
        times, _ = since(solution.start, residual.times)
        weights = np.zeros((len(times), len(residual.sensors)))
        np.add.at(weights, (residual.time_index, residual.sensor_index), residual.values)
        early = int(times[0] == 0)
        self._at_start = weights[:early].sum(axis=0)
        self._times, self._weights = times[early:], weights[early:]
        numbers = np.zeros(len(solution.numbers))
        self._by_absorption = np.zeros(len(space.interior.points))
        self._by_initial = np.zeros(space.size)
        for run in solution.runs(self._times):
            derivatives = run.trajectory.adjoint(self._sources(run))
            numbers += derivatives.numbers
            self._by_absorption += derivatives.absorption
            self._by_initial += derivatives.initial
        numbers = total(space.comm, numbers) + self._weights.sum() * solution._ambient_gradient
        if early:
            initial = solution.equation.initial_at(residual.sensors)
            numbers += initial(solution.numbers)[1] @ self._at_start
        self._numbers, self.parameters = numbers, solution.equation.numbers.named(numbers)
        self.theta = self.parameters["D"] / 2 if "D" in self.parameters else None

    @property
    def absorption(self) -> fem.Function:
        """The field G with Int G df equal to the derivative along any df of the space."""
        load = self._solution.system.sample_transposed(self._by_absorption)
        return self._represented(load, "gradient_absorption")

    @property
    def initial(self) -> fem.Function:
        """The same for u0, from the readings after the start: c times the adjoint state there."""
        load = self._solution.system.weigh(self._adjoint_state)
        return self._represented(load, "gradient_initial")

    def dot(
        self,
        dtheta: float = 0.0,
        dabsorption: FieldLike = 0.0,
        dinitial: FieldLike | None = None,
        dboundary: FieldLike | None = None,
        dunknowns: Mapping[str, float] | None = None,
    ) -> float:
        """The derivative along these changes, which are as for `Solution.tangent`."""
        solution, space = self._solution, self._solution.space
        own = self._by_absorption @ as_field(dabsorption, "dabsorption")(space.interior.points)
        shared = solution._direction(dtheta, dunknowns) @ self._numbers
        if dinitial is not None:
            change = as_field(dinitial, "dinitial")
            own += self._by_initial @ solution.system.fit(change(space.fine.points)[None])[0]
            shared += float(self._at_start @ change(self._residual.sensors))
        if linear := solution._response_to(None, dboundary):
            # Each time factor of dg needs a pass backwards of its own.
            for run in linear.runs(self._times):
                by_start, _ = run.trajectory.propagator.contract(self._sources(run))
                own += np.vdot(by_start, run.trajectory.vectors[0])
        return float(shared + space.comm.allreduce(own))

    @cached_property
    def _adjoint_state(self) -> Array:
        return self._solution.system.project(self._by_initial[None])[0]

    def _represented(self, load: Array, name: str) -> fem.Function:
        system = self._solution.system
        return system.space.function(system.represent(load[None])[0], name)

    def _sources(self, run: Run) -> Array:
        weights = np.tensordot(run.coefficients, self._weights[run.times], (0, 0))
        return Pattern.of(self._matrix).multiply_transposed(self._matrix.data, weights)
