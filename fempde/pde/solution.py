"""The solution at one theta and f, with its tangent and its adjoint."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from dolfinx import fem

from fempde.arrays import Array, Indices
from fempde.inputs.observations import Observations
from fempde.pde.equation import Condition, Equation
from fempde.pde.expansion import Expansion
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.pde.forcing import Forcing
from fempde.pde.propagator import Propagator, Trajectory
from fempde.pde.solvers import make_solver
from fempde.pde.spacetime import SpaceTimeField, Window, since
from fempde.pde.sparse import Pattern
from fempde.pde.system import SparseSystem
from fempde.runtime.ranks import total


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
        theta: float,
        absorption: Field,
        tolerance: float,
    ) -> None:
        assert equation.initial is not None
        self.system, self.equation, self.tolerance = system, equation, tolerance
        self.theta, self.absorption = theta, absorption
        self._f = absorption.at_least(0, system.space.interior.points)
        self.mesh_change: float | None = None  # relative, from the mesh before, if one was chosen
        self._latest: tuple[Array, list[Run]] = np.zeros(0), []
        self.space, self.initial = system.space, equation.initial
        self.start, self.level = equation.start, equation.ambient

    def windows(self, times: Array) -> Iterator[Window]:
        return (run.window(run.trajectory.vectors) for run in self.runs(times))

    def runs(self, times: Array) -> list[Run]:
        """For sorted, positive times since the start. Past three decades, windows are cheaper."""
        if not np.array_equal(times, self._latest[0]):
            decades = np.log10(times.max(initial=0) / times)
            window = decades // 2 * (decades.max(initial=0) > 3)
            parts = [np.flatnonzero(window == each) for each in np.unique(window)]
            self._latest = times, [self._run(rows, times[rows]) for rows in parts]
        return self._latest[1]

    def tangent(
        self,
        dtheta: float = 0.0,
        dabsorption: FieldLike = 0.0,
        dinitial: FieldLike | None = None,
        dboundary: FieldLike | None = None,
    ) -> SpaceTimeField:
        """The derivative of u along these changes in theta, f, u0 and the boundary values."""
        df = as_field(dabsorption, "dabsorption")(self.space.interior.points)
        linear = self._response_to(dinitial, dboundary)

        def windows(times: Array) -> Iterator[Window]:
            driven = linear.runs(times) if linear else []
            for index, run in enumerate(self.runs(times)):
                parts = [run.window(run.trajectory.tangent(np.array([[dtheta / 2]]), df[None]))]
                parts += [
                    each.window(each.trajectory.vectors) for each in driven[index : index + 1]
                ]
                coefficients = np.hstack([part.coefficients for part in parts])
                yield Window(run.times, coefficients, np.vstack([part.vectors for part in parts]))

        initial = linear.initial if linear else as_field(0.0, "dinitial")
        return SpaceTimeField(self.space, windows, initial, self.start)

    def adjoint(self, residual: Observations) -> "Sensitivity":
        """The derivatives of Sum_i residual_i u(x_i, t_i), from one pass backwards."""
        return Sensitivity(self, residual)

    def _run(self, rows: Indices, times: Array) -> Run:
        forcing = Forcing.of(self.system, self.equation, times[-1], self.tolerance)
        sizes = np.maximum(forcing.sizes, 1e-3)
        expansion = Expansion.choose(forcing.response, sizes, times, self.tolerance)
        coefficients = expansion.coefficients(forcing.response, times)

        def run(rate: float) -> Run:
            propagator = Propagator(
                self.system, expansion, np.array([self.theta / 2]), self._f - rate
            )
            trajectory = Trajectory(propagator, forcing)
            return Run(rows, coefficients * np.exp(-rate * times)[:, None, None], trajectory)

        plain = run(0.0)
        last = coefficients[-1, :, :1].T @ plain.trajectory.vectors[:, 0]
        if len(forcing.values) or self.system.inner(last, last) >= (
            1e-4 * forcing.scale**2 * self.system.measure
        ):
            return plain
        # u has fallen by orders. With its slowest rate taken out, the error is relative to u again.
        return run(self._slowest_rate)

    @cached_property
    def _slowest_rate(self) -> float:
        """A little under the lowest eigenvalue, by inverse iteration."""
        system = self.system
        rate = min(system.comm.allgather(float(self._f.min(initial=np.inf))))
        gentle = 1e-3 * self.theta / self.space.mesh.diameter**2
        mode: Array = np.ones((1, system.size))
        for _ in range(2):  # the second pass starts nine tenths of the way, and converges fast
            operator = system.operator(np.array([self.theta / 2]), self._f - rate)
            solve = system.factorise(operator + gentle * system.mass)
            for _ in range(15):
                mode = solve(system.weigh(mode))
                mode /= np.sqrt(system.inner(mode, mode)) + 1e-300
            rate += 0.9 * total(system.comm, mode @ system.multiply(operator, mode).T).item()
        return rate

    def _response_to(
        self, initial: FieldLike | None, boundary: FieldLike | None
    ) -> "Solution | None":
        """u is linear in these, so its derivative solves the equation that has nothing else."""
        if initial is None and boundary is None:
            return None
        held = as_field(0.0 if boundary is None else boundary, "dboundary", timed=True)
        conditions = tuple(
            Condition(each.name, "value", held)
            if each.kind == "value"
            else replace(each, kind="no-flux" if each.kind == "flux" else each.kind)
            for each in self.equation.conditions
        )
        start = as_field(0.0 if initial is None else initial, "dinitial")
        equation = Equation(start, conditions, start=self.start)
        return Solution(self.system, equation, self.theta, self.absorption, self.tolerance)


class Sensitivity:
    """The adjoint of a solution for weights at points and times. Fields are gradients in L2."""

    def __init__(self, solution: Solution, residual: Observations) -> None:
        self._solution, self._residual, space = solution, residual, solution.space
        self._matrix = space.evaluation(*space.mesh.locate(residual.sensors, residual.describe))
        times, _ = since(solution.start, residual.times)
        weights = np.zeros((len(times), len(residual.sensors)))
        np.add.at(weights, (residual.time_index, residual.sensor_index), residual.values)
        early = int(times[0] == 0)
        self._at_start = weights[:early].sum(axis=0)
        self._times, self._weights = times[early:], weights[early:]
        theta, self._by_absorption = 0.0, np.zeros(len(space.interior.points))
        self._by_initial = np.zeros(space.size)
        for run in solution.runs(self._times):
            derivatives = run.trajectory.adjoint(self._sources(run))
            theta += derivatives.numbers[0] / 2
            self._by_absorption += derivatives.absorption
            self._by_initial += derivatives.initial
        self.theta: float = space.comm.allreduce(theta)

    @property
    def absorption(self) -> fem.Function:
        """The field G with Int G df equal to the derivative along any df of the space."""
        space = self._solution.space
        load = space.interior.evaluate_transposed(self._by_absorption)
        solve = make_solver(space, np.zeros(space.size, bool)).factorise(space.mass)
        return space.function(solve(load[None])[0], "gradient_absorption")

    @property
    def initial(self) -> fem.Function:
        """The same for u0, from the readings after the start: the adjoint state p at t = 0."""
        return self._solution.space.function(self._adjoint_state, "gradient_initial")

    def dot(
        self,
        dtheta: float = 0.0,
        dabsorption: FieldLike = 0.0,
        dinitial: FieldLike | None = None,
        dboundary: FieldLike | None = None,
    ) -> float:
        """The derivative along these changes, which are as for `Solution.tangent`."""
        solution, space = self._solution, self._solution.space
        own = self._by_absorption @ as_field(dabsorption, "dabsorption")(space.interior.points)
        shared = dtheta * self.theta
        if dinitial is not None:
            change, rule = as_field(dinitial, "dinitial"), space.fine
            own += self._adjoint_state @ rule.load(change(rule.points))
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

    def _sources(self, run: Run) -> Array:
        weights = np.tensordot(run.coefficients, self._weights[run.times], (0, 0))
        return Pattern.of(self._matrix).multiply_transposed(self._matrix.data, weights)
