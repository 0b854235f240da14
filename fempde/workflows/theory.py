"""The white-noise model at one theta and f, refined until its information has converged."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.parallel import Comm, Groups
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.pde.linearisation import Linearisation
from fempde.pde.modes import laplace_modes
from fempde.workflows.inference.plan import FIRST_MODES
from fempde.workflows.job import Job
from fempde.workflows.problem import Problem, positive_theta
from fempde.workflows.resolution import Level, ladder

IDENTIFIABLE = 1e-6  # the least efficient information, as a share of the ordinary
MOST_MODES = {1: 280, 2: 520, 3: 400}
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
    theta: float,
    absorption: FieldLike,
    horizon: float | None = None,
    comm: Comm | None = None,
) -> Theory:
    """The operators, the information and the least favourable direction, up to the horizon."""
    with Job(comm) as job:
        f = as_field(absorption, "absorption")
        return converge(problem, positive_theta(theta), f, horizon or problem.horizon, job.groups)


def converge(
    problem: Problem, theta: float, f: Field, horizon: float | None, groups: Groups
) -> Theory:
    if horizon is None or not problem.known:
        raise InputError('the information needs a horizon, and inputs that are given, not "data"')
    domain, span = problem.domain, horizon - problem.equation.start
    # On a boundary gamma may be rough, and then the information converges only slowly.
    tolerance = 2e-3 if len(domain.mesh().exterior) or domain.dimension == 3 else 3e-5

    def linearised(level: Level) -> Linearisation:
        return Linearisation(problem.system(level, groups.within), problem.equation, theta, f, span)

    levels, step, count = ladder(domain), 0, FIRST_MODES[domain.dimension]
    operators = linearised(levels[0])
    while True:
        modes = laplace_modes(domain, count)
        table = modes(operators.space.nodes)
        found = operators.project(table, groups)
        gamma = found.coefficients @ table
        ordinary, efficient = _informations(operators, gamma)
        sizes = [len(table) // 2**k for k in range(len(table).bit_length())][::-1]
        by_modes = tuple((size, float(found.remaining[size - 1])) for size in sizes)
        vanishes = ordinary * theta**2 < 1e-16 * operators.inner(
            operators.solution, operators.solution
        )
        least = min(efficient, operators.separable_remainder())
        if vanishes or least <= IDENTIFIABLE * ordinary:
            return Theory(operators, gamma, ordinary, least, False, by_modes, 0.0)

        finer = linearised(levels[step].reference(domain))
        exact = _informations(finer, found.coefficients @ modes(finer.space.nodes))
        if finer.separable_remainder() <= IDENTIFIABLE * exact[0]:
            operators, step = finer, len(levels) - 1  # only the mesh's error told theta from f
            continue
        by_mesh = max(abs(exact[0] / ordinary - 1), abs(exact[1] / efficient - 1))
        by_count = (by_modes[-2][1] / efficient - 1) / 4  # each doubling gains less than the last
        numbers = 2 * len(table) * len(operators.times) * operators.space.unknowns
        more = by_count > tolerance and 2 * count <= MOST_MODES[domain.dimension]
        more &= numbers <= MOST_NUMBERS and 2 * count <= levels[-1].size(domain)
        crowded = more and levels[step].size(domain) < 4 * count
        refine = (
            (by_mesh > tolerance or crowded) and step + 1 < len(levels) and numbers <= MOST_NUMBERS
        )
        if not (more or refine):
            change = max(by_mesh, by_count)
            return Theory(
                operators, gamma, ordinary, efficient, True, by_modes, change * (change > tolerance)
            )
        count, step = count * (1 + more), step + refine
        operators = linearised(levels[step]) if refine else operators


def _informations(operators: Linearisation, gamma: Array) -> tuple[float, float]:
    score, rest = operators.score, operators.score - operators.tangent(gamma)
    return float(operators.inner(score, score)), float(operators.inner(rest, rest))
