"""The operators of the white-noise theory at one theta and f, for the link f = F.

A field on space is an array of dofs, and a field on Q = space x time an array by (time node, dof).
Each method also takes a stack of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from fempde.arrays import Array
from fempde.pde.equation import Equation
from fempde.pde.expansion import Expansion
from fempde.pde.fields import Field, as_field
from fempde.pde.forcing import Forcing
from fempde.pde.propagator import Propagator, Trajectory
from fempde.pde.quadrature import over_time
from fempde.pde.solvers import make_solver
from fempde.pde.spacetime import SpaceTimeField, Window
from fempde.pde.system import SparseSystem
from fempde.runtime.ranks import Groups, total

TOLERANCE = 1e-6
DIRECTIONS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class Projection:
    """The score projected on the span of I h for some fields h."""

    coefficients: Array  # of the least favourable direction
    remaining: Array  # the efficient information with the first 1, 2, ... of those fields


class Linearisation:
    def __init__(
        self,
        system: SparseSystem,
        equation: Equation,
        theta: float,
        absorption: Field,
        span: float,
        pieces: int = 1,
    ) -> None:
        self.system, self.space, self.theta, self.start = (
            system,
            system.space,
            theta,
            equation.start,
        )
        self._f = absorption.at_least(0, self.space.interior.points)
        mean = total(system.comm, self.space.interior.load(self._f).sum(keepdims=True)).item()
        rate = 10 * theta / self.space.mesh.diameter**2 + mean / system.measure / 3
        self.pieces = pieces
        self.times, self.weights = over_time(span, 1 / rate, pieces)
        self._forcing = forcing = Forcing.of(system, equation, span, TOLERANCE / 30)
        # The first nodes have almost no weight, and to be exact at them would double the cost.
        self._earliest = min(span, 1 / rate) / 300
        times = np.unique(np.maximum(self.times, self._earliest))
        self._expansion = Expansion.choose(forcing.response, forcing.sizes, times, TOLERANCE)
        self._coefficients = self._series(self.times)
        propagator = Propagator(system, self._expansion, np.array([theta / 2]), self._f)
        self._trajectory = Trajectory(propagator, forcing)

    @cached_property
    def solution(self) -> Array:
        """u less the ambient level."""
        return np.tensordot(self._coefficients, self._trajectory.vectors)

    @cached_property
    def score(self) -> Array:
        """Kdot, the derivative of u in theta."""
        return self._tangent(np.ones(1), np.zeros((1, len(self._f))))[0]

    def tangent(self, h: Array) -> Array:
        """I h, the derivative of u in f along h."""
        changes = self.system.sample(np.atleast_2d(h))
        return self._tangent(np.zeros(len(changes)), changes).reshape(
            *h.shape[:-1], -1, h.shape[-1]
        )

    def adjoint(self, r: Array) -> Array:
        """I* r = -Int u p dt, where p solves the adjoint equation with the source r."""
        loads = self.weights[:, None] * self.system.weigh(r)
        found = self._trajectory.adjoint(np.tensordot(self._coefficients, loads, (0, 0)))
        solver = make_solver(self.space, np.zeros(self.space.size, bool))
        load = self.system.sample_transposed(found.absorption)
        return solver.factorise(self.system.mass)(load[None])[0]

    def generator(self, v: Array) -> Array:
        """S v = (theta/2) Lap v - f v."""
        loads = self.system.multiply(
            self.system.operator(np.array([self.theta / 2]), self._f), np.atleast_2d(v)
        )
        return -self.system.project(loads).reshape(v.shape)

    def inner(self, left: Array, right: Array) -> Array:
        """The inner product in L2(Q). Two stacks give a matrix."""
        weighted = self.weights[:, None] * self.system.weigh(right)
        return total(self.system.comm, np.tensordot(left, weighted, ((-2, -1), (-2, -1))))

    def project(self, fields: Array, groups: Groups) -> Projection:
        # Time enters through a few combinations of the coefficients, so those stand for the nodes.
        weighted = np.sqrt(self.weights)[:, None] * self._coefficients.reshape(len(self.times), -1)
        axes, strengths, _ = np.linalg.svd(weighted, full_matrices=False)
        axes = axes[:, strengths > TOLERANCE / 10 * strengths[0]].T
        series = (axes @ weighted).reshape(len(axes), *self._coefficients.shape[1:])

        def image(block: Array) -> Array:
            return self._tangent(np.zeros(len(block)), self.system.sample(block), series)

        blocks = np.split(fields, range(DIRECTIONS_AT_ONCE, len(fields), DIRECTIONS_AT_ONCE))
        score = axes @ (np.sqrt(self.weights)[:, None] * self.score)
        images = np.concatenate([*groups.map(image, blocks), score[None]])
        flat = images.reshape(len(images), -1)
        parts = np.array_split(images, 1 + len(images) // 128)
        loads = (self.system.weigh(part).reshape(len(part), -1) for part in parts)
        products = total(self.system.comm, np.vstack([load @ flat.T for load in loads]))
        gram = products[:-1, :-1]
        # Where u vanishes, f has no effect and I* I is singular.
        lower = cholesky(gram + 1e-14 * (np.trace(gram) + 1e-250) * np.eye(len(gram)), lower=True)
        along = solve_triangular(lower, products[-1, :-1], lower=True)
        remaining = products[-1, -1] - np.cumsum(along**2)
        return Projection(solve_triangular(lower.T, along), np.maximum(remaining, 0))

    def efficient_score(self, gamma: Array) -> SpaceTimeField:
        """Kdot - I gamma, at any points and times."""
        vectors = self._trajectory.tangent(np.full((1, 1), 0.5), -self.system.sample(gamma[None]))

        def windows(times: Array) -> Iterator[Window]:
            series, rows = self._series(times), np.arange(len(times))
            yield Window(rows, series.reshape(len(rows), -1), vectors.reshape(-1, self.space.size))

        return SpaceTimeField(self.space, windows, as_field(0.0, "score"), self.start)

    def separable_remainder(self) -> float:
        """|Kdot - I gamma|^2 for the gamma that makes it zero if Lap u/u is constant in time."""
        system = self.system
        laplacian = system.sample(system.project(-system.multiply(system.stiffness, self.solution)))
        u = system.sample(self.solution)
        gamma = -(self.weights @ (laplacian * u)) / (2 * self.weights @ u**2 + 1e-300)
        rest = self._tangent(np.ones(1), -gamma[None])[0]
        return float(self.inner(rest, rest))

    def _series(self, times: Array) -> Array:
        return self._expansion.coefficients(
            self._forcing.response, np.maximum(times, self._earliest)
        )

    def _tangent(self, dtheta: Array, dabsorption: Array, series: Array | None = None) -> Array:
        vectors = self._trajectory.tangent(dtheta[:, None] / 2, dabsorption)
        series = self._coefficients if series is None else series
        by_direction = vectors.swapaxes(0, 1).reshape(len(dtheta), -1, self.space.size)
        return series.reshape(len(series), -1) @ by_direction
