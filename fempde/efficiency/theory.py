"""The white-noise model at one value of the numbers and of f, refined until it has converged."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from fempde.arrays import Array
from fempde.efficiency.information import IDENTIFIABLE, Information, Round, solver_noise
from fempde.efficiency.operators import Linearisation
from fempde.errors import InputError
from fempde.inference.identifiability import REMEDY
from fempde.inputs.messages import listed
from fempde.inputs.observations import Observations
from fempde.model.plan import FIRST_MODES
from fempde.model.problem import Problem
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.pde.modes import laplace_modes
from fempde.pde.resolution import ladder, refine_until_settled
from fempde.runtime.job import Job
from fempde.runtime.ranks import Comm, Groups

# By dimension. On a boundary gamma may be rough, and then the information converges only slowly.
TOLERANCE_WITHOUT_BOUNDARY = {1: 3e-5, 2: 3e-5, 3: 2e-3}
TOLERANCE_WITH_BOUNDARY = {1: 2e-3, 2: 2e-3, 3: 1e-2}
MOST_GAMMA_MODES = {1: 280, 2: 520, 3: 400}
DOFS_PER_MODE = 2
PIECES = (1, 3, 7, 15, 31, 63)  # of the rule in time
MOST_NUMBERS = 1e8  # in the images of all the modes
ROUGHLY_IDENTIFIABLE = 1e-3  # as IDENTIFIABLE, for the figures that come from a rough solver
PARTNER = 0.01  # a number that imitates this share of another's score is named with it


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

    def worth(self, name: str, form: str) -> float:
        """The information on a number when f is a "field", "constant" or "known". 0 if none."""
        own = self.parameters[name]
        if form == "field":
            return own.efficient * own.identifiable
        if form == "known":
            return own.absorption_known * (own.absorption_known > IDENTIFIABLE * own.ordinary)
        left = own.by_modes[0][1]
        return left * (own.identifiable or left > ROUGHLY_IDENTIFIABLE * own.ordinary)

    def doubts(self, form: str) -> list[str]:
        """A sentence for each set of numbers that no amount of data can determine."""
        names, found = list(self.parameters), []
        sizes = np.sqrt([each.ordinary for each in self.parameters.values()])
        for k, (name, own) in enumerate(self.parameters.items()):
            if self.worth(name, form):
                continue
            parts = np.abs(own.direction) * sizes > PARTNER * sizes[k]
            together = [each for each, part in zip(names, parts) if each == name or part]
            if not own.ordinary and name != "D":
                found.append(f"The readings do not depend on {name}, however many there are.")
            elif len(together) > 1 and own.ordinary:
                with_f = " and f" * bool(self.worth(name, "known"))
                found.append(
                    f"No readings can separate {listed(together)}{with_f}: only a combination of "
                    "them is determined. Fix one, or give it a mean and an sd."
                )
            else:
                said, remedy = ("theta", f" {REMEDY}") if name == "D" else (name, "")
                found.append(
                    f"{said} cannot be told from f, however many readings there are.{remedy}"
                )
        return list(dict.fromkeys(found))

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
    problem: Problem,
    numbers: Array,
    f: Field,
    horizon: float | None,
    groups: Groups,
    pause: Callable[[], None] = lambda: None,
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
        pause()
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

    def doublings() -> Iterator[tuple[Round, float]]:
        step, count = 0, FIRST_MODES[domain.dimension] // 2
        while True:
            modes = laplace_modes(domain, count)
            last = max([step, *(k for k in range(len(levels)) if affordable(k, count))])
            rounds = (
                Round(k, linearised(k, in_time.pieces), modes, tolerance, groups)
                for k in range(step, last + 2)
            )
            coarse, fine, by_mesh = refine_until_settled(
                rounds,
                Round.change_on,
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


def _change_in_time(coarse: Linearisation, fine: Linearisation) -> float:
    before, after = (np.diag(each.inner(each.scores, each.scores)) for each in (coarse, fine))
    return float((np.abs(before - after) / (after + solver_noise(fine) + 1e-300)).max())
