"""The white-noise model at one theta and f, refined until its information has converged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fempde.arrays import Array
from fempde.efficiency.operators import Linearisation
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.model.plan import FIRST_MODES
from fempde.model.problem import Problem, positive_theta
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.pde.modes import laplace_modes
from fempde.pde.resolution import Level, ladder
from fempde.runtime.job import Job
from fempde.runtime.ranks import Comm, Groups

IDENTIFIABLE = 1e-6  # the least efficient information, as a share of the ordinary
NEGLIGIBLE = 1e-12  # |theta Kdot|^2/|u|^2 at which the score is only the solver's error
MOST_GAMMA_MODES = {1: 280, 2: 520, 3: 400}
MOST_PIECES = 32  # of the rule in time
MOST_NUMBERS = 1e8  # in the images of all the modes


@dataclass(frozen=True, eq=False)
class Theory:
    """`operators` has Kdot (`score`), I (`tangent`), I* (`adjoint`) and S (`generator`)."""

    operators: Linearisation
    gamma: Array  # the least favourable direction, on operators.space
    ordinary: float
    efficient: float
    identifiable: bool
    by_modes: tuple[tuple[int, float], ...]
    unsettled: float  # the relative change in the last refinement, if that was still too large

    def centring(self, observations: Observations, exact: Observations) -> float:
        """Delta = <W, Kdot - I gamma>/i, from white-noise readings and their noiseless values."""
        if observations.n is None or observations.sd is None:
            raise InputError("Delta is defined for readings that stand for white noise")
        score = self.operators.efficient_score(self.gamma).readings(exact)
        along = score @ ((observations.values - exact.values) / observations.sd**2)
        return float(along / np.sqrt(observations.n) / self.efficient)


def theory(
    problem: Problem,
    *,
    theta: float | None = None,
    D: float | None = None,
    absorption: FieldLike,
    horizon: float | None = None,
    comm: Comm | None = None,
) -> Theory:
    """The operators, the information and the least favourable direction, up to the horizon."""
    with Job(comm) as job:
        f = as_field(absorption, "absorption")
        return converge(
            problem, positive_theta(theta, D), f, horizon or problem.horizon, job.groups
        )


def converge(
    problem: Problem, theta: float, f: Field, horizon: float | None, groups: Groups
) -> Theory:
    if horizon is None or not problem.known:
        raise InputError('the information needs a horizon, and inputs that are given, not "data"')
    domain, span = problem.domain, horizon - problem.equation.start
    # On a boundary gamma may be rough, and then the information converges only slowly.
    bounded = len(domain.mesh().exterior) > 0
    tolerance = ((3e-5, 3e-5, 2e-3), (2e-3, 2e-3, 1e-2))[bounded][domain.dimension - 1]

    def linearised(level: Level, pieces: int) -> Linearisation:
        system = problem.system(level, groups.within)
        return Linearisation(system, problem.equation, theta, f, span, pieces)

    levels, step, count = ladder(domain), 0, FIRST_MODES[domain.dimension]
    operators, by_time = _settled_in_time(partial(linearised, levels[0]), tolerance)
    while True:
        modes = laplace_modes(domain, count)
        table = modes(operators.space.nodes)
        found = operators.project(table, groups)
        gamma = found.coefficients @ table
        ordinary, efficient = _informations(operators, gamma)
        sizes = [len(table) // 2**k for k in range(len(table).bit_length())][::-1]
        by_modes = tuple((size, float(found.remaining[size - 1])) for size in sizes)
        vanishes = ordinary * theta**2 < NEGLIGIBLE * operators.inner(
            operators.solution, operators.solution
        )
        least = min(efficient, operators.separable_remainder())
        if vanishes or least <= IDENTIFIABLE * ordinary:
            return Theory(
                operators,
                gamma,
                ordinary * (not vanishes),
                least * (not vanishes),
                False,
                by_modes,
                0.0,
            )

        finer = linearised(levels[step].reference(domain), operators.pieces)
        exact = _informations(finer, found.coefficients @ modes(finer.space.nodes))
        if finer.separable_remainder() <= IDENTIFIABLE * exact[0]:
            operators, step = finer, len(levels) - 1  # only the mesh's error told theta from f
            continue
        by_mesh = max(abs(exact[0] / ordinary - 1), abs(exact[1] / efficient - 1))
        by_count = (by_modes[-2][1] / efficient - 1) / 4  # each doubling gains less than the last
        numbers = 2 * len(table) * len(operators.times) * operators.space.unknowns
        more = by_count > tolerance and 2 * count <= MOST_GAMMA_MODES[domain.dimension]
        more &= numbers <= MOST_NUMBERS and 2 * count <= levels[-1].size(domain)
        crowded = more and levels[step].size(domain) < 4 * count
        refine = (
            (by_mesh > tolerance or crowded) and step + 1 < len(levels) and numbers <= MOST_NUMBERS
        )
        if not (more or refine):
            change = max(by_mesh, by_count, by_time)
            return Theory(
                operators, gamma, ordinary, efficient, True, by_modes, change * (change > tolerance)
            )
        count, step = count * (1 + more), step + refine
        operators = linearised(levels[step], operators.pieces) if refine else operators


def _settled_in_time(
    linearised: Callable[[int], Linearisation], tolerance: float
) -> tuple[Linearisation, float]:
    """With enough nodes for inputs that oscillate or jump, and the change that more would make."""
    operators = linearised(1)
    while True:
        finer = linearised(2 * operators.pieces + 1)
        coarse, fine = (float(each.inner(each.score, each.score)) for each in (operators, finer))
        noise = NEGLIGIBLE * float(finer.inner(finer.solution, finer.solution)) / finer.theta**2
        change = abs(coarse - fine) / (fine + noise + 1e-300)
        if change <= tolerance / 4 or finer.pieces > MOST_PIECES:
            return operators, change
        operators = finer


def _informations(operators: Linearisation, gamma: Array) -> tuple[float, float]:
    score, rest = operators.score, operators.score - operators.tangent(gamma)
    return float(operators.inner(score, score)), float(operators.inner(rest, rest))
