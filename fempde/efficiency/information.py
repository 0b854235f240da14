"""The information on each open number, on one mesh and with gamma in some modes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array, Mask
from fempde.efficiency.operators import Linearisation
from fempde.pde.modes import Modes
from fempde.runtime.ranks import Groups

IDENTIFIABLE = 1e-6  # the least efficient information, as a share of the ordinary
NEGLIGIBLE = 1e-12  # |number x score|^2/|u|^2 at which a score is only the solver's error


@dataclass(frozen=True, eq=False)
class Information:
    """What a unit of n tells of one open number. The variance is 1/(n times the information)."""

    ordinary: float  # if all else is known
    absorption_known: float  # if f is known, and the other numbers are not
    efficient: float  # if neither is
    identifiable: bool
    direction: Array  # the least favourable change of the numbers, with 1 for this one
    gamma: Array  # the change in f that best mimics it, on the space of the operators
    by_modes: tuple[tuple[int, float], ...]  # the efficient information with so many modes of f


@dataclass(frozen=True, eq=False)
class _Fit:
    """For each number, the least favourable change of the numbers and of f's modes."""

    directions: Array
    coefficients: Array
    efficient: Array
    remaining: Array  # as in a `Projection`


@dataclass(frozen=True, eq=False)
class Round:
    """The information on one mesh, with gamma in the span of some modes. Arrays are by number."""

    step: int
    operators: Linearisation
    modes: Modes
    tolerance: float
    groups: Groups

    @cached_property
    def ordinary(self) -> Array:
        """As a matrix. A score that is only the solver's error counts as zero."""
        matrix = self.operators.inner(self.operators.scores, self.operators.scores)
        real = np.diag(matrix) >= solver_noise(self.operators)
        return matrix * np.outer(real, real)

    @cached_property
    def promising(self) -> Mask:
        """Whether the simplest gamma leaves some information."""
        own = np.diag(self.ordinary)
        return (own > 0) & (self.operators.separable_remainders > IDENTIFIABLE * own)

    @cached_property
    def fit(self) -> _Fit:
        """An error in gamma enters the information squared, so a rough solver can find gamma.

        Its own figure for the information shows whether it was too rough.
        """
        table, enough = self.modes(self.operators.space.nodes), np.sqrt(self.tolerance) / 2
        for tolerance in (enough, enough**2 / 3, 0.0):
            projection = self.operators.rough(tolerance).project(table, self.groups)
            directions = _least_favourable(projection.remaining[-1], self.ordinary)
            coefficients = directions @ projection.coefficients
            efficient = _left(self.operators, directions, coefficients @ table)
            miss = np.abs(_profiled(projection.remaining[-1], self.ordinary) - efficient)
            floor = IDENTIFIABLE * np.diag(self.ordinary)
            if ((miss <= enough * efficient) | (efficient <= floor) | ~self.promising).all():
                break
        return _Fit(directions, coefficients, efficient, projection.remaining)

    @property
    def identifiable(self) -> Mask:
        return self.promising & (self.fit.efficient > IDENTIFIABLE * np.diag(self.ordinary))

    @cached_property
    def by_modes(self) -> dict[int, Array]:
        remaining = self.fit.remaining
        sizes = [len(remaining) // 2**k for k in range(len(remaining).bit_length())][::-1]
        rough = [_profiled(remaining[size - 1], self.ordinary) for size in sizes]
        return {size: each - rough[-1] + self.fit.efficient for size, each in zip(sizes, rough)}

    @property
    def change_with_modes(self) -> float:
        """What more modes would gain. Each doubling gains several times less than the last."""
        *_, half, whole = self.by_modes.values()
        return self._relative(half, whole) / 4

    def change_on(self, finer: Round) -> float:
        ordinary = self._relative(np.diag(finer.ordinary), np.diag(self.ordinary))
        efficient = _left(finer.operators, self.fit.directions, self._gammas(finer.operators))
        missed = self.operators.overlooked()
        return max(ordinary, self._relative(efficient, self.fit.efficient), missed)

    def parameters(self) -> dict[str, Information]:
        ordinary, known = np.diag(self.ordinary), _profiled(self.ordinary, self.ordinary)
        least = np.minimum(self.fit.efficient, self.operators.separable_remainders) * (ordinary > 0)
        efficient = np.where(self.identifiable, self.fit.efficient, least)
        gammas = self._gammas(self.operators)
        return {
            name: Information(
                float(ordinary[k]),
                float(known[k]),
                float(efficient[k]),
                bool(self.identifiable[k]),
                self.fit.directions[k],
                gammas[k],
                tuple((size, float(each[k])) for size, each in self.by_modes.items()),
            )
            for k, name in enumerate(self.operators.names)
        }

    def _gammas(self, operators: Linearisation) -> Array:
        return self.fit.coefficients @ self.modes(operators.space.nodes)

    def _relative(self, values: Array, reference: Array) -> float:
        which = self.identifiable
        return float(np.abs(values[which] / (reference[which] + 1e-300) - 1).max(initial=0))


def _left(operators: Linearisation, directions: Array, gammas: Array) -> Array:
    """The squared length of each efficient score."""
    rests = np.tensordot(directions, operators.scores, 1) - operators.tangent(gammas)
    return np.array([operators.inner(rest, rest) for rest in rests])


def _least_favourable(information: Array, ordinary: Array) -> Array:
    """For each number, the change that moves it by 1 and has the least information."""
    scales = np.diag(ordinary) ** 0.5
    scales = np.divide(1, scales, out=np.zeros_like(scales), where=scales > 0)
    directions = np.eye(len(scales))
    for k, direction in enumerate(directions):
        others = scales * (direction == 0)
        # A ridge far below IDENTIFIABLE copes with others that cannot be told apart.
        block = information * np.outer(others, others) + 1e-3 * IDENTIFIABLE * np.eye(len(others))
        direction -= others * np.linalg.solve(block, others * information[:, k])
    return directions


def _profiled(information: Array, ordinary: Array) -> Array:
    """The information on each number when the others are unknown."""
    directions = _least_favourable(information, ordinary)
    return np.maximum(np.einsum("ki,ij,kj->k", directions, information, directions), 0)


def solver_noise(operators: Linearisation) -> Array:
    """The information on each number that the solver's error could account for."""
    scales = operators.equation.numbers.scales(operators.numbers)
    return NEGLIGIBLE * operators.inner(operators.solution, operators.solution) / scales**2
