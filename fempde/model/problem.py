"""The problem as users state it, and its solution at given values of its unknowns."""

import gc
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from mpi4py import MPI

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.inputs.problem_file import require_later
from fempde.inputs.series import Series
from fempde.inputs.unknowns import require_each_value
from fempde.model.pictured import domain_in, open_at_the_frame
from fempde.pde.affine import factors
from fempde.pde.fields import Field, FieldLike, as_field
from fempde.pde.resolution import Level, ladder, refine_until_settled
from fempde.pde.solution import Solution
from fempde.pde.space import Space
from fempde.pde.statement import Boundary, Material, cut_at_jumps, equation_of
from fempde.pde.system import SparseSystem
from fempde.runtime.job import one_blas_thread
from fempde.runtime.ranks import Comm, cache_key

MESH_TOLERANCE = {1: 1e-6, 2: 1e-5, 3: 1e-4}  # of `solve`, relative and in the mean square
MOST_CACHED = 48
MOST_CACHED_UNKNOWNS = 600_000


class Problem:
    """c du/dt = div(c D grad u) - c v . grad u - c f (u - ambient) + source, with f left open.

    A field is a number, a formula, a callable of x with shape (3, n), a dolfinx Function,
    Constant or Expression, or a UFL expression. A formula may use D and the unknowns.

    Args:
        domain: A `Domain`, or a dolfinx mesh.
        initial: u at the start: a field, or "data" to infer it.
        boundary: A field of values, "data" to infer them, "no-flux", a `Flux`, a `Transfer`, one or
            a list of dolfinx's DirichletBC, or a dict of those by name or tag, with no flux
            elsewhere. Values and fluxes may depend on t.
        source: A field, which may depend on t.
        ambient: The level towards which absorption and transfer draw u: a number, or a formula of
            the unknowns.
        horizon: The last time of interest.
        start: When `initial` holds. By default 0, or the first reading if `initial` is "data".
        diffusivity: A field, a list with one for each axis, or a dict of those by region. By
            default the one unknown D.
        capacity: c, which is known: a field, or a dict of fields by region. By default 1.
        velocity: v: a list with a field for each axis, or a dict of those by region.
        geometry: "cylinder" or "sphere", if x is a radius. y is then along a cylinder's axis.
        unknowns: The prior of each named number: a range (low, high), which is uniform in the log
            if it is positive, a dict with "mean" and "sd", or a frozen SciPy distribution.
        series: Measured inputs that formulas may use like t: a `Series` or a pair (times, values)
            for each name. Between its times a series is a straight line.
        **terms: The coefficient of any term that has been added to the weak form, by its key.
    """

    def __init__(
        self,
        domain: Domain,
        *,
        initial: FieldLike,
        boundary: Boundary | Mapping[str | int, Boundary] = "no-flux",
        source: FieldLike | None = None,
        ambient: FieldLike = 0.0,
        horizon: float | None = None,
        start: float | None = None,
        diffusivity: Material | None = None,
        capacity: Material | None = None,
        velocity: Material | None = None,
        geometry: str | None = None,
        unknowns: Mapping[str, Any] | None = None,
        series: Mapping[str, Any] | None = None,
        **terms: Material | None,
    ) -> None:
        domain = domain if isinstance(domain, Domain) else Domain.from_dolfinx(domain)
        for name, number in (("horizon", horizon), ("start", start)):
            if number is not None and not (isinstance(number, Real) and np.isfinite(number)):
                raise InputError(f"{name} must be a finite number, not {number!r}")
        require_later(horizon, start, initial)
        self.horizon, self.start = horizon, start
        self.series = {name: _series(name, given) for name, given in (series or {}).items()}
        self.equation = equation_of(
            domain,
            initial=initial,
            boundary=boundary,
            source=source,
            ambient=ambient,
            start=float(start or 0),
            terms={"diffusivity": diffusivity, "velocity": velocity, **terms},
            capacity=capacity,
            geometry=geometry,
            unknowns=unknowns or {},
            series=self.series,
        )
        self.domain, self.unknowns = cut_at_jumps(domain, self.equation), dict(self.equation.laws)
        self._cache: OrderedDict[tuple[Hashable, Level], tuple[Any, int]] = OrderedDict()

    @classmethod
    def from_images(
        cls, readings: Observations, domain: Domain | None = None, **equation: Any
    ) -> Problem:
        """The problem that a stack shows, whose initial state is inferred.

        The sample goes on past the frame, so u is inferred there too. Nothing flows through a
        mask's own outline.

        Args:
            readings: A stack of images.
            domain: By default the outline of the readings' mask, or else their whole frame.
            **equation: Any other argument of `Problem`.
        """
        if not isinstance(readings, Observations) or readings.camera is None:
            raise InputError("from_images needs Observations that were read from a stack of images")
        domain = domain or domain_in(readings.camera)
        boundary = open_at_the_frame(domain, equation.pop("boundary", None))
        return cls(domain, **{"initial": "data", "boundary": boundary} | equation)

    @property
    def known(self) -> bool:
        """Whether the initial and boundary data are all given."""
        return self.equation.initial is not None and not self.equation.of_kind("inferred")

    def numbers(
        self,
        theta: float | None = None,
        D: float | None = None,
        unknowns: Mapping[str, float] | None = None,
    ) -> Array:
        """A value for each of `equation.names`, from the arguments of `solve`."""
        given = dict(unknowns or {})
        if theta is not None or D is not None:
            if "D" in given:
                raise InputError("give D once, not both by itself and among the unknowns")
            given["D"] = positive_theta(theta, D) / 2
        require_each_value(self.equation.names, given)
        for name, value in given.items():
            if not (isinstance(value, Real) and np.isfinite(value)):
                raise InputError(f"{name} must be a finite number, not {value!r}")
        return np.array([given[name] for name in self.equation.names], dtype=float)

    def solve(
        self,
        *,
        theta: float | None = None,
        D: float | None = None,
        absorption: FieldLike = 0.0,
        unknowns: Mapping[str, float] | None = None,
        tolerance: float = 1e-9,
        comm: Comm | None = None,
    ) -> Solution:
        """u. Unless the mesh is pinned, it is refined until u settles.

        Args:
            theta: Twice D. Give one of the two if the equation uses D.
            D: The diffusivity.
            absorption: f, a field. Where it is negative, u grows.
            unknowns: The value of each named unknown.
            tolerance: The error in time, relative to the inputs.
            comm: The ranks that share the mesh. By default all.
        """
        numbers, f = self.numbers(theta, D, unknowns), as_field(absorption, "absorption")
        if not 0 < tolerance < 1:
            raise InputError(f"the tolerance must be between 0 and 1, not {tolerance}")
        comm = MPI.COMM_WORLD if comm is None else comm
        solutions = (
            self.solution(each, numbers, f, tolerance, comm) for each in ladder(self.domain)
        )
        first = next(solutions)
        mesh = first.space.mesh
        crossing = mesh.diameter**2 / first.system.mean_diffusivity(numbers)
        span = crossing / 20 if self.horizon is None else self.horizon - first.start
        if self.horizon is None:  # a guess, which must not outlast a series or outrun growth
            lengths = [times[-1] - first.start for times, _ in self.series.values()]
            span = min(span / (1 + span * first.growth), *lengths, np.inf)
        times = first.start + span * np.array([0.02, 0.2, 1])
        rng = np.random.default_rng(0)
        inside = rng.dirichlet(np.ones(mesh.dimension + 1), 400)[:, 1:]
        points, _ = mesh.map_each(rng.integers(len(mesh.cells), size=len(inside)), inside)

        def change(coarse: Solution, fine: Solution) -> float:
            before, after = (each(points, times) - each.level for each in (coarse, fine))
            moved = np.linalg.norm(after - before) / (np.linalg.norm(after) + 1e-300)
            return max(float(moved), fine.overlooked(times))

        def settled(fine: Solution, change: float, last: float) -> bool:
            # A smooth u gains over a factor of 3 a level. One with a singular corner does not,
            # and the last digits would cost too much.
            return change <= MESH_TOLERANCE[mesh.dimension] * (3 if change < last / 3 else 30)

        with one_blas_thread():
            _, solution, found = refine_until_settled(chain([first], solutions), change, settled)
        solution.mesh_change = found
        return solution

    def solution(
        self, level: Level, numbers: Array, absorption: Field, tolerance: float, comm: Comm
    ) -> Solution:
        """u on one mesh."""
        if not self.known:
            raise InputError('to solve, the initial and boundary values must be given, not "data"')
        system = self.system(level, comm, numbers)
        return Solution(system, system.terms.equation, numbers, absorption, tolerance)

    def system(self, level: Level, comm: Comm, near: Array | None = None) -> SparseSystem:
        """For any numbers that the priors allow, or else for those `near` these."""
        equation, key = self.equation, None
        if near is not None and not all(map(factors, equation.fields)):
            equation, key = replace(equation, near=near), near.tobytes()

        def make() -> SparseSystem:
            # Partitioning gains nothing from more ranks, so degrees that share a mesh share that.
            mesh, any_degree = level.mesh(self.domain), self.domain.meshed or self.domain.is_box
            shared = replace(level, degree=0) if any_degree else level
            cut = self.cached(("partition", cache_key(comm)), shared, lambda: mesh.to_dolfinx(comm))
            return SparseSystem(Space(mesh, level.degree, comm, cut), equation)

        return self.cached(("system", cache_key(comm), key), level, make, level.size(self.domain))

    def cached[Value](
        self, key: Hashable, level: Level, make: Callable[[], Value], unknowns: int = 0
    ) -> Value:
        """What replicates and rounds of a fit have in common is made once, within a budget.

        A system gives its `unknowns`. The largest is not counted, so that it is never made twice.
        """
        if (key, level) not in self._cache:
            self._cache[key, level] = make(), unknowns
        self._cache.move_to_end((key, level))
        value, sizes = self._cache[key, level][0], [size for _, size in self._cache.values()]
        while len(sizes) > MOST_CACHED or sum(sizes) - max(sizes) > MOST_CACHED_UNKNOWNS:
            self._cache.popitem(last=False)
            del sizes[0]
        return value

    def forget(self, level: Level) -> None:
        """Frees what is cached on a mesh."""
        for key in [key for key in self._cache if key[1] == level]:
            del self._cache[key]
        gc.collect()  # a run and its forward map refer to each other


def positive_theta(theta: float | None, D: float | None = None) -> float:
    if (theta is None) == (D is None):
        raise InputError("give one of theta and D, which is theta/2")
    name, given, factor = ("theta", theta, 1) if D is None else ("D", D, 2)
    if not isinstance(given, Real) or not 0 < float(given) < np.inf:
        raise InputError(f"{name} must be a positive number, not {given!r}")
    return factor * float(given)


def _series(name: str, given: Any) -> tuple[Array, Array]:
    if not isinstance(given, Series):
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise InputError(f"the series {name} must be a Series, or a pair (times, values)")
        given = Series(given[0], given[1], f"the series {name}")
    return given.times, given.values
