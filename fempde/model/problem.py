"""The problem as users state it, and its solution at a given theta and f."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from mpi4py import MPI

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.pde.equation import Condition, Equation, Flux, Transfer
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.pde.resolution import Level, ladder
from fempde.pde.solution import Solution
from fempde.pde.space import Space
from fempde.pde.system import SparseSystem
from fempde.runtime.job import one_blas_thread
from fempde.runtime.ranks import Comm, cache_key

MESH_TOLERANCE = {1: 1e-6, 2: 1e-5, 3: 1e-4}  # of `solve`, relative and in the mean square
MOST_CACHED = 48
MOST_CACHED_UNKNOWNS = 300_000

type Boundary = FieldLike | Flux | Transfer


class Problem:
    """du/dt = (theta/2) Lap u - f (u - ambient) + source on a domain, with theta and f left open.

    `initial` and `boundary` may be "data", to infer them from the readings. `boundary` may also be
    "no-flux", a `Flux`, a `Transfer`, or a dict of any of those by name, with no flux elsewhere.
    `initial` holds at `start`: by default 0, or the first reading if it is "data".
    """

    def __init__(
        self,
        domain: Domain,
        *,
        initial: FieldLike,
        boundary: Boundary | Mapping[str | int, Boundary] = "no-flux",
        source: FieldLike | None = None,
        ambient: float = 0.0,
        horizon: float | None = None,
        start: float | None = None,
    ) -> None:
        self.domain = domain if isinstance(domain, Domain) else Domain.from_dolfinx(domain)
        for name, number in (("ambient", ambient), ("horizon", horizon), ("start", start)):
            if number is not None and not (isinstance(number, Real) and np.isfinite(number)):
                raise InputError(f"{name} must be a finite number, not {number!r}")
        if horizon is not None and horizon <= (start or 0):
            raise InputError(f"the horizon, {horizon:g}, must come after the start, {start or 0:g}")
        self.horizon, self.start = horizon, start
        named: Mapping[Any, Boundary] = (
            boundary if isinstance(boundary, Mapping) else {None: boundary}
        )
        self.equation = Equation(
            None if _is(initial, "data") else as_field(initial, "initial"),
            tuple(_condition(name, given) for name, given in named.items()),
            None if source is None else as_field(source, "source", timed=True),
            float(ambient),
            float(start or 0),
        )
        self._cache: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()

    @property
    def known(self) -> bool:
        """Whether the initial and boundary data are all given."""
        return self.equation.initial is not None and not self.equation.of_kind("inferred")

    def solve(
        self,
        *,
        theta: float | None = None,
        D: float | None = None,
        absorption: FieldLike,
        tolerance: float = 1e-9,
        comm: Comm | None = None,
    ) -> Solution:
        """u, to `tolerance` in time. Unless the mesh is pinned, it is refined until u settles."""
        theta, f = positive_theta(theta, D), as_field(absorption, "absorption")
        if not 0 < tolerance < 1:
            raise InputError(f"the tolerance must be between 0 and 1, not {tolerance}")
        comm = MPI.COMM_WORLD if comm is None else comm
        levels = ladder(self.domain)
        solution = self.solution(levels[0], theta, f, tolerance, comm)
        if len(levels) == 1:
            return solution
        mesh = solution.space.mesh
        span = (
            0.1 * mesh.diameter**2 / theta
            if self.horizon is None
            else self.horizon - solution.start
        )
        times = solution.start + span * np.array([0.02, 0.2, 1])
        rng = np.random.default_rng(0)
        inside = rng.dirichlet(np.ones(mesh.dimension + 1), 400)[:, 1:]
        points, _ = mesh.map_each(rng.integers(len(mesh.cells), size=len(inside)), inside)
        points = points[:, : mesh.points.shape[1]]
        with one_blas_thread():
            coarse, tolerable, last = (
                solution(points, times),
                MESH_TOLERANCE[mesh.dimension],
                np.inf,
            )
            for level in levels[1:]:
                solution = self.solution(level, theta, f, tolerance, comm)
                fine = solution(points, times)
                size = np.linalg.norm(fine - solution.level) + 1e-300
                solution.mesh_change = change = float(np.linalg.norm(fine - coarse) / size)
                # A smooth u gains over a factor of 3 a level. One with a singular corner does not,
                # and the last digits would cost too much.
                if change <= tolerable * (3 if change < last / 3 else 30):
                    break
                coarse, last = fine, change
        return solution

    def solution(
        self, level: Level, theta: float, absorption: Field, tolerance: float, comm: Comm
    ) -> Solution:
        if not self.known:
            raise InputError('to solve, the initial and boundary values must be given, not "data"')
        return Solution(self.system(level, comm), self.equation, theta, absorption, tolerance)

    def system(self, level: Level, comm: Comm) -> SparseSystem:
        def make() -> SparseSystem:
            return SparseSystem(Space(level.mesh(self.domain), level.degree, comm), self.equation)

        return self.cached(("system", cache_key(comm)), level, make)

    def cached[Value](self, key: Hashable, level: Level, make: Callable[[], Value]) -> Value:
        """What replicates and rounds of a fit have in common is made once, within a budget."""
        if (key, level) not in self._cache:
            self._cache[key, level] = make(), level.size(self.domain)
        self._cache.move_to_end((key, level))
        value = self._cache[key, level][0]
        while len(self._cache) > MOST_CACHED or (
            len(self._cache) > 4
            and sum(size for _, size in self._cache.values()) > 4 * MOST_CACHED_UNKNOWNS
        ):
            self._cache.popitem(last=False)
        return value


def positive_theta(theta: float | None, D: float | None = None) -> float:
    if (theta is None) == (D is None):
        raise InputError("give one of theta and D, which is theta/2")
    name, given, factor = ("theta", theta, 1) if D is None else ("D", D, 2)
    if not isinstance(given, Real) or not 0 < float(given) < np.inf:
        raise InputError(f"{name} must be a positive number, not {given!r}")
    return factor * float(given)


def _is(given: object, word: str) -> bool:
    return isinstance(given, str) and given == word


def _condition(key: str | int | None, given: Boundary) -> Condition:
    name = None if key is None else str(key)
    label = "boundary" if name is None else f"boundary.{name}"
    if isinstance(given, Flux):
        return Condition(name, "flux", as_field(given.value, f"{label}.flux", timed=True))
    if isinstance(given, Transfer):
        return Condition(name, "transfer", as_field(given.coefficient, f"{label}.transfer"))
    if _is(given, "no-flux") or _is(given, "data"):
        return Condition(name, "inferred" if given == "data" else "no-flux")
    return Condition(name, "value", as_field(given, label, timed=True))
