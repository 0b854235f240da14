"""The operators of the white-noise theory at one value of the numbers and of f, for the link f = F.

A field on space is an array of dofs, and a field on Q = space x time an array by (time node, dof).
Each method also takes a stack of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from fempde.arrays import Array
from fempde.pde.expansion import Expansion
from fempde.pde.fields import Field
from fempde.pde.forcing import Forcing
from fempde.pde.overlooked import overlooked
from fempde.pde.propagator import Propagator, Trajectory
from fempde.pde.quadrature import over_time
from fempde.pde.solution import as_bad_input
from fempde.pde.spacetime import SpaceTimeField, Window
from fempde.pde.system import SparseSystem
from fempde.runtime.ranks import Groups, total

TOLERANCE = 1e-6
VECTORS_AT_ONCE = 64

# A source that moves is slow to separate, and each refinement in time would do it again.
_FORCINGS: WeakKeyDictionary[SparseSystem, dict[tuple[float, float], Forcing]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Projection:
    """Each number's score, projected on the span of I h for some fields h."""

    coefficients: Array  # by (number, field)
    remaining: Array  # the information matrix that the first 1, 2, ... of those fields leave


class Linearisation:
    """The derivatives of u in the open numbers and in f, on one mesh and one rule in time."""

    def __init__(
        self,
        system: SparseSystem,
        numbers: Array,
        absorption: Field,
        span: float,
        pieces: int = 1,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.system, self.space, self.equation = system, system.space, system.terms.equation
        self.numbers, self.names, self.pieces = numbers, self.equation.names, pieces
        self._absorption, self._span, self._tolerance = absorption, span, tolerance
        self._f = absorption(self.space.interior.points)
        growth = max(0.0, *system.comm.allgather(-self._f.min(initial=0)))
        with as_bad_input(system, numbers):
            system.terms.check(numbers)
            diffusion = 20 * system.mean_diffusivity(numbers) / self.space.mesh.diameter**2
            rate = diffusion + system.mean(np.abs(self._f)) / 3
            self.times, self.weights = over_time(span, 1 / rate, pieces)
            if (span, tolerance) not in (made := _FORCINGS.setdefault(system, {})):
                made[span, tolerance] = Forcing.of(system, self.equation, span, tolerance)
            self._forcing = forcing = made[span, tolerance]
            # To be exact at the first nodes would double the cost. A straight line up to this
            # time errs by about its fourth power.
            self._earliest = min(span, 1 / rate) / pieces * (tolerance**0.25 / 10)
            times = np.unique(np.maximum(self.times, self._earliest))
            expansion = Expansion.choose(forcing.response, forcing.sizes, times, tolerance, growth)
            self._expansion = expansion
            self._coefficients = self._series(self.times)
            self._trajectory = Trajectory(Propagator(system, expansion, numbers, self._f), forcing)
            change, self._ambient_gradient = self.equation.ambient_at(numbers)
        self.ambient = self.equation.ambient + change

    @cached_property
    def solution(self) -> Array:
        """u less the ambient level."""
        return np.tensordot(self._coefficients, self._trajectory.vectors)

    @cached_property
    def scores(self) -> Array:
        """The derivative of u in each open number, in the order of `names`."""
        count = len(self.numbers)
        return self._tangent(np.eye(count), np.zeros((count, len(self._f))))

    @property
    def score(self) -> Array:
        """Kdot, the derivative of u in theta, or in the first unknown if there is no D."""
        return self.scores[0] / self.unit

    @property
    def unit(self) -> float:
        """What `score` is the derivative in, over the first number: theta is 2 D."""
        return 2.0 if self.names[0] == "D" else 1.0

    def tangent(self, h: Array) -> Array:
        """I h, the derivative of u in f along h."""
        changes = self.system.sample(np.atleast_2d(h))
        images = self._tangent(np.zeros((len(changes), len(self.numbers))), changes)
        return images.reshape(*h.shape[:-1], -1, h.shape[-1])

    def adjoint(self, r: Array) -> Array:
        """I* r = -Int u p dt, where p solves the adjoint equation with the source r."""
        loads = self.weights[:, None] * self._weigh(r)
        found = self._trajectory.adjoint(np.tensordot(self._coefficients, loads, (0, 0)))
        return self.system.represent(self.system.sample_transposed(found.absorption)[None])[0]

    def generator(self, v: Array) -> Array:
        """S v, the rate at which v changes with no input: (theta/2) Lap v - f v for one D."""
        operator = self.system.operator(self.numbers, self._f)
        loads = self.system.multiply(operator, np.atleast_2d(v))
        return -self.system.project(loads).reshape(v.shape)

    def inner(self, left: Array, right: Array) -> Array:
        """The inner product in L2(Q). Two stacks give a matrix."""
        weighted = self.weights[:, None] * self._weigh(right)
        return total(self.system.comm, np.tensordot(left, weighted, ((-2, -1), (-2, -1))))

    def overlooked(self) -> float:
        """As `Solution.overlooked`."""
        times = self.equation.start + self.times
        return overlooked(self.system, self.numbers, self._absorption, times)

    def rough(self, tolerance: float) -> Linearisation:
        """The same to fewer digits, with fewer terms and fewer signals."""
        parts = self.system, self.numbers, self._absorption, self._span, self.pieces
        return Linearisation(*parts, max(tolerance, self._tolerance))

    def project(self, fields: Array, groups: Groups) -> Projection:
        """The scores' least-squares fit by I h, for the h that these fields span."""
        # Time enters through a few combinations of the coefficients, so those stand for the nodes.
        weighted = np.sqrt(self.weights)[:, None] * self._coefficients.reshape(len(self.times), -1)
        axes, strengths, _ = np.linalg.svd(weighted, full_matrices=False)
        axes = axes[:, strengths > self._tolerance / 10 * strengths[0]].T
        series, count = axes @ weighted, len(self.numbers)

        def image(block: Array) -> Array:
            return series @ self._vectors(np.zeros((len(block), count)), self.system.sample(block))

        step = max(VECTORS_AT_ONCE // len(self._forcing.sizes), 4)
        blocks = np.split(fields, range(step, len(fields), step))
        scores = axes @ (np.sqrt(self.weights)[:, None] * self.scores)
        images = np.concatenate([*groups.map(image, blocks), scores])
        flat, products = images.reshape(len(images), -1), np.zeros((len(images),) * 2)
        for rows in np.array_split(np.arange(len(images)), 1 + len(images) // 64):
            loads = self._weigh(images[rows]).reshape(len(rows), -1)
            products[rows, : rows[-1] + 1] = loads @ flat[: rows[-1] + 1].T  # the lower half
        products[:] = total(self.system.comm, products)
        gram = products[:-count, :-count]
        # Where u vanishes, f has no effect and I* I is singular.
        lower = cholesky(gram + 1e-14 * (np.trace(gram) + 1e-250) * np.eye(len(gram)), lower=True)
        along = solve_triangular(lower, products[-count:, :-count].T, lower=True)
        explained = np.cumsum(along[:, :, None] * along[:, None], axis=0)
        remaining = self.inner(self.scores, self.scores) - explained
        return Projection(solve_triangular(lower.T, along).T, remaining)

    def efficient_score(self, direction: Array, gamma: Array) -> SpaceTimeField:
        """The derivative of u along this change of the numbers and -gamma in f, anywhere."""
        (vectors,) = self._vectors(direction[None], -self.system.sample(gamma[None]))

        def windows(times: Array) -> Iterator[Window]:
            rows = np.arange(len(times))
            yield Window(rows, self._series(times).reshape(len(rows), -1), vectors)

        def initial(x: Array, t: Array) -> Array:
            return direction @ self.equation.initial_at(x.T)(self.numbers)[1]

        level, start = float(direction @ self._ambient_gradient), self.equation.start
        return SpaceTimeField(self.space, windows, Field("score", initial), start, level)

    @cached_property
    def separable_remainders(self) -> Array:
        """|score - I gamma|^2 for each number, with the gamma that best mimics its change of A.

        For D it is zero if Lap u/u is constant in time.
        """
        system, each = self.system, np.eye(len(self.numbers))
        change = system.perturbation(self.numbers, each, np.zeros((len(each), len(self._f))))
        rates = np.array([system.sample(system.project(part)) for part in change(self.solution)])
        u = system.sample(self.solution)
        gammas = self.weights @ (rates * u) / (self.weights @ u**2 + 1e-300)
        return np.array([self.inner(rest, rest) for rest in self._tangent(each, -gammas)])

    def _weigh(self, fields: Array) -> Array:
        """Readings weigh every part of the mesh alike, whatever the capacity and the radius."""
        plain = self.system.mass is self.space.mass
        return self.system.weigh(fields) if plain else self.system.multiply(self.space.mass, fields)

    def _series(self, times: Array) -> Array:
        """The coefficients by (time, term, input), which are linear up to the earliest time."""
        series = self._expansion.coefficients(
            self._forcing.response, np.maximum(times, self._earliest)
        )
        share = np.minimum(times / self._earliest, 1)
        series *= share[:, None, None]
        series[:, 0, 0] += 1 - share
        return series

    def _vectors(self, dnumbers: Array, dabsorption: Array) -> Array:
        """By (direction, term and input, dof)."""
        vectors = self._trajectory.tangent(dnumbers, dabsorption)
        return vectors.swapaxes(0, 1).reshape(len(dnumbers), -1, self.space.size)

    def _tangent(self, dnumbers: Array, dabsorption: Array) -> Array:
        series = self._coefficients.reshape(len(self.times), -1)
        levels = dnumbers @ self._ambient_gradient
        return series @ self._vectors(dnumbers, dabsorption) + levels[:, None, None]
