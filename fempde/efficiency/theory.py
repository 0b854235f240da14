"""The white-noise model at one value of the numbers and of f, refined until it has converged."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from fempde.arrays import Array, Mask
from fempde.efficiency.operators import Linearisation, Projection
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.plan import FIRST_MODES
from fempde.model.problem import Problem
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.pde.modes import Modes, laplace_modes
from fempde.pde.resolution import ladder, refine_until_settled
from fempde.runtime.job import Job
from fempde.runtime.ranks import Comm, Groups

IDENTIFIABLE = 1e-6  # the least efficient information, as a share of the ordinary
NEGLIGIBLE = 1e-12  # |number x score|^2/|u|^2 at which a score is only the solver's error
# By dimension. On a boundary gamma may be rough, and then the information converges only slowly.
TOLERANCE_WITHOUT_BOUNDARY = {1: 3e-5, 2: 3e-5, 3: 2e-3}
TOLERANCE_WITH_BOUNDARY = {1: 2e-3, 2: 2e-3, 3: 1e-2}
MOST_GAMMA_MODES = {1: 280, 2: 520, 3: 400}
DOFS_PER_MODE = 2
PIECES = (1, 3, 7, 15, 31, 63)  # of the rule in time
MOST_NUMBERS = 1e8  # in the images of all the modes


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
class Theory:
    """`operators` has Kdot (`score`), I (`tangent`), I* (`adjoint`) and S (`generator`).

    `parameters` has the information on each open number. The properties are those of theta, or of
    the first unknown if there is no D.
    """

    operators: Linearisation
    parameters: dict[str, Information]
    unsettled: float  # the relative change in the last refinement, if that was still too large

    @property
    def gamma(self) -> Array:
        """The least favourable direction, on `operators.space`."""
        return self._first.gamma / self.operators.unit

    @property
    def ordinary(self) -> float:
        return self._first.ordinary / self.operators.unit**2

    @property
    def efficient(self) -> float:
        return self._first.efficient / self.operators.unit**2

    @property
    def identifiable(self) -> bool:
        return self._first.identifiable

    @property
    def by_modes(self) -> tuple[tuple[int, float], ...]:
        return tuple((size, each / self.operators.unit**2) for size, each in self._first.by_modes)

    def centring(
        self, observations: Observations, exact: Observations, name: str | None = None
    ) -> float:
        """Delta = <W, Kdot - I gamma>/i.

        Args:
            observations: Readings that stand for white noise.
            exact: The same without their noise.
            name: The open number that it is for. By default theta.
        """
        if observations.n is None or observations.sd is None:
            raise InputError("Delta is defined for readings that stand for white noise")
        own, unit = (self.parameters[name], 1.0) if name else (self._first, self.operators.unit)
        score = self.operators.efficient_score(own.direction, own.gamma).readings(exact)
        along = score @ ((observations.values - exact.values) / observations.sd**2)
        return float(unit * along / np.sqrt(observations.n) / own.efficient)

    @property
    def _first(self) -> Information:
        return next(iter(self.parameters.values()))


def theory(
    problem: Problem,
    *,
    theta: float | None = None,
    D: float | None = None,
    absorption: FieldLike = 0.0,
    unknowns: Mapping[str, float] | None = None,
    horizon: float | None = None,
    comm: Comm | None = None,
) -> Theory:
    """The operators, the information and the least favourable direction.

    Args:
        problem: The problem, with its initial and boundary values given.
        theta: Twice D. Give one of the two if the equation uses D.
        D: The diffusivity.
        absorption: f, a field.
        unknowns: The value of each named unknown.
        horizon: The last time that is observed. By default the problem's.
        comm: The ranks that make the call. By default all.
    """
    numbers, f = problem.numbers(theta, D, unknowns), as_field(absorption, "absorption")
    with Job(comm) as job:
        return converge(problem, numbers, f, horizon or problem.horizon, job.groups)


def converge(
    problem: Problem, numbers: Array, f: Field, horizon: float | None, groups: Groups
) -> Theory:
    """Refines the rule in time, then doubles the modes, with a mesh that is settled for each."""
    if horizon is None or not problem.known:
        raise InputError('the information needs a horizon, and inputs that are given, not "data"')
    if not len(numbers):
        raise InputError("the information is on D or a named unknown, and the equation has none")
    domain, span = problem.domain, horizon - problem.equation.start
    bounded, levels = len(domain.mesh().exterior) > 0, ladder(domain)
    tolerance = (TOLERANCE_WITH_BOUNDARY if bounded else TOLERANCE_WITHOUT_BOUNDARY)[
        domain.dimension
    ]

    @cache
    def linearised(step: int, pieces: int) -> Linearisation:
        level = levels[step] if step < len(levels) else levels[-1].reference(domain)
        return Linearisation(
            problem.system(level, groups.within, numbers), numbers, f, span, pieces
        )

    in_time, _, by_time = refine_until_settled(
        (linearised(0, pieces) for pieces in PIECES),
        _change_in_time,
        lambda finer, change, _: change <= tolerance / 4,
    )

    def affordable(step: int, count: int) -> bool:
        return count * len(in_time.times) * levels[step].size(domain) <= MOST_NUMBERS

    def doublings() -> Iterator[tuple[_Round, float]]:
        step, count = 0, FIRST_MODES[domain.dimension]
        while True:
            modes = laplace_modes(domain, count)
            last = max([step, *(k for k in range(len(levels)) if affordable(k, count))])
            rounds = (
                _Round(k, linearised(k, in_time.pieces), modes, tolerance, groups)
                for k in range(step, last + 2)
            )
            coarse, fine, by_mesh = refine_until_settled(
                rounds,
                _Round.change_on,
                lambda finer, change, _: change <= tolerance or not finer.promising.any(),
            )
            # Perhaps only the mesh's error told a number from f.
            yield fine if (coarse.identifiable & ~fine.promising).any() else coarse, by_mesh or 0.0
            count *= 2
            roomy = (
                k
                for k in range(coarse.step, len(levels))
                if levels[k].size(domain) >= DOFS_PER_MODE * count
            )
            step = next(roomy, len(levels) - 1)
            fits = count <= min(MOST_GAMMA_MODES[domain.dimension], levels[-1].size(domain))
            if not (fits and affordable(step, count)):
                return

    _, (found, by_mesh), _ = refine_until_settled(
        doublings(),
        lambda _, fine: fine[0].change_with_modes,
        lambda fine, change, _: change <= tolerance,
    )
    change = max(by_mesh, found.change_with_modes, by_time or 0.0) * found.identifiable.any()
    return Theory(found.operators, found.parameters(), float(change * (change > tolerance)))


@dataclass(frozen=True, eq=False)
class _Round:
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
        real = np.diag(matrix) >= _noise(self.operators)
        return matrix * np.outer(real, real)

    @cached_property
    def promising(self) -> Mask:
        """Whether the simplest gamma leaves some information."""
        own = np.diag(self.ordinary)
        return (own > 0) & (self.operators.separable_remainders > IDENTIFIABLE * own)

    @cached_property
    def projection(self) -> Projection:
        # An error in gamma enters the information squared, so a rough solver can find it.
        rough = self.operators.rough(self.tolerance / 10)
        return rough.project(self.modes(rough.space.nodes), self.groups)

    @cached_property
    def directions(self) -> Array:
        return _least_favourable(self.projection.remaining[-1], self.ordinary)

    @cached_property
    def efficient(self) -> Array:
        return self._left_by(self.operators)

    @property
    def identifiable(self) -> Mask:
        return self.promising & (self.efficient > IDENTIFIABLE * np.diag(self.ordinary))

    @cached_property
    def by_modes(self) -> dict[int, Array]:
        remaining = self.projection.remaining
        sizes = [len(remaining) // 2**k for k in range(len(remaining).bit_length())][::-1]
        return {size: _profiled(remaining[size - 1], self.ordinary) for size in sizes}

    @property
    def change_with_modes(self) -> float:
        """What more modes would gain. Each doubling gains several times less than the last."""
        *_, half, whole = self.by_modes.values()
        return self._relative(half, whole) / 4

    def change_on(self, finer: "_Round") -> float:
        ordinary = self._relative(np.diag(finer.ordinary), np.diag(self.ordinary))
        return max(ordinary, self._relative(self._left_by(finer.operators), self.efficient))

    def parameters(self) -> dict[str, Information]:
        ordinary, known = np.diag(self.ordinary), _profiled(self.ordinary, self.ordinary)
        least = np.minimum(self.efficient, self.operators.separable_remainders) * (ordinary > 0)
        efficient = np.where(self.identifiable, self.efficient, least)
        gammas = self._gammas(self.operators)
        return {
            name: Information(
                float(ordinary[k]),
                float(known[k]),
                float(efficient[k]),
                bool(self.identifiable[k]),
                self.directions[k],
                gammas[k],
                tuple((size, float(each[k])) for size, each in self.by_modes.items()),
            )
            for k, name in enumerate(self.operators.names)
        }

    def _gammas(self, operators: Linearisation) -> Array:
        return self.directions @ self.projection.coefficients @ self.modes(operators.space.nodes)

    def _left_by(self, operators: Linearisation) -> Array:
        """The squared length of each efficient score, by these operators."""
        rests = np.tensordot(self.directions, operators.scores, 1)
        rests -= operators.tangent(self._gammas(operators))
        return np.array([operators.inner(rest, rest) for rest in rests])

    def _relative(self, values: Array, reference: Array) -> float:
        which = self.identifiable
        return float(np.abs(values[which] / (reference[which] + 1e-300) - 1).max(initial=0))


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


def _noise(operators: Linearisation) -> Array:
    """The information on each number that the solver's error could account for."""
    scales = operators.equation.numbers.scales(operators.numbers)
    return NEGLIGIBLE * operators.inner(operators.solution, operators.solution) / scales**2


def _change_in_time(coarse: Linearisation, fine: Linearisation) -> float:
    before, after = (np.diag(each.inner(each.scores, each.scores)) for each in (coarse, fine))
    return float((np.abs(before - after) / (after + _noise(fine) + 1e-300)).max())
