"""What drives w = u - ambient on one space: the initial state, boundary values and loads."""

from dataclasses import dataclass, replace

import numpy as np

from fempde.arrays import Array, Indices
from fempde.pde.equation import Equation
from fempde.pde.fields import Field
from fempde.pde.signals import Signals, constant, separate
from fempde.pde.space import Integrator
from fempde.pde.system import SparseSystem
from fempde.runtime.ranks import Comm


@dataclass(frozen=True, eq=False)
class Forcing:
    """One input a column of the recurrence: the initial state, then each signal's space factor."""

    initial: Array  # (dofs,), projected onto the free dofs
    values: Array  # (signals, dofs), on the fixed dofs
    loads: Array  # (signals, dofs)
    signals: tuple[Signals, ...]
    sizes: Array  # of each input, relative to the largest of its kind
    scale: float  # the largest initial or boundary value

    @staticmethod
    def of(system: SparseSystem, equation: Equation, span: float, tolerance: float) -> "Forcing":
        """The known inputs from the start to `span` after it, separated to `tolerance`."""
        space, start = system.space, equation.start
        initial, peak = np.zeros(space.size), 0.0
        if equation.initial is not None:
            rule = space.fine
            excess = equation.initial(rule.points) - equation.ambient
            initial = system.project(rule.load(excess)[None])[0]
            peak = max(space.comm.allgather(float(np.abs(excess).max(initial=0))))

        held = [
            (condition.field, np.flatnonzero(system.holder == index))
            for index, condition in enumerate(equation.conditions)
            if condition.kind == "value" and condition.field is not None
        ]
        parts = [(field, space.nodes[dofs]) for field, dofs in held]
        factors, signals, sizes = _factors(
            space.comm, parts, equation.ambient, start, span, tolerance
        )
        values = np.zeros((len(sizes), space.size))
        for (_, dofs), factor in zip(held, factors):
            values[:, dofs] = factor
        scale = float(sizes.max(initial=peak))
        relative = np.r_[peak, sizes] / (scale or 1)
        forcing = Forcing(initial, values, 0 * values, signals, relative, scale)

        for condition in equation.of_kind("flux"):
            rules = space.facet_rule(condition.facets(space.mesh)).rules
            forcing = forcing._loaded(space.comm, condition.field, rules, start, span, tolerance)
        if equation.source is not None:
            rules = [
                space.integrator(2 * space.degree + 2)
                if equation.source.varies_in_time
                else space.fine
            ]
            forcing = forcing._loaded(space.comm, equation.source, rules, start, span, tolerance)
        return forcing

    def response(self, times: Array, rates: Array, tau: float) -> Array:
        """psi(t, lam): how a start vector's part that decays at rate lam shows at time t."""
        decay = np.exp(-np.outer(times, rates))[:, None]
        driven = [(rates + 1 / tau) * each.convolved(times, rates) for each in self.signals]
        return np.concatenate([decay, *driven], axis=1)

    def with_values(self, values: Array) -> "Forcing":
        """Further columns of boundary values, whose time factors the caller supplies."""
        more = np.vstack([self.values, values]), np.vstack([self.loads, 0 * values])
        return replace(self, values=more[0], loads=more[1])

    def _loaded(
        self,
        comm: Comm,
        field: Field | None,
        rules: list[Integrator],
        start: float,
        span: float,
        tolerance: float,
    ) -> "Forcing":
        assert field is not None
        # One part on every rank, even a rank that has none of the facets.
        points = np.vstack([rule.points for rule in rules]) if rules else np.zeros((0, 0))
        (factor,), signals, sizes = _factors(comm, [(field, points)], 0, start, span, tolerance)
        loads, ends = np.zeros((len(sizes), len(self.initial))), _ends([r.points for r in rules])
        for rule, share in zip(rules, np.split(factor, ends, axis=1)):
            loads += rule.load(share)
        return replace(
            self,
            values=np.vstack([self.values, 0 * loads]),
            loads=np.vstack([self.loads, loads]),
            signals=self.signals + signals,
            sizes=np.r_[self.sizes, sizes / sizes.max(initial=1e-300)],
        )


def _factors(
    comm: Comm,
    parts: list[tuple[Field, Array]],
    level: float,
    start: float,
    span: float,
    tolerance: float,
) -> tuple[list[Array], tuple[Signals, ...], Array]:
    """Separate fields, less `level`, on their points: space factors by part, signals and sizes.

    Every rank separates the points of all, so that all agree on the signals.
    """
    if not parts:
        return [], (), np.zeros(0)
    shares = [comm.allgather(points) for _, points in parts]
    pieces = [(field, points) for (field, _), each in zip(parts, shares) for points in each]

    def sample(times: Array) -> Array:
        return np.hstack([field.over(points, start + times) for field, points in pieces]) - level

    count = sum(len(points) for _, points in pieces)
    if count and any(field.varies_in_time for field, _ in parts):
        names = " or ".join(field.name for field, _ in parts if field.varies_in_time)
        moments = np.concatenate([field.moments(points, start, span) for field, points in pieces])
        # Far from zero, as with seconds since 1970, t itself is known to fewer digits.
        tolerance = max(tolerance, 1e3 * float(np.spacing(abs(start) + span)) / span)
        factors, signals = separate(sample, count, span, tolerance, names, moments)
    else:
        factors, signals = sample(np.zeros(1)), constant(span)
        factors = factors[factors.any(axis=1)]
    split = np.split(factors, _ends([points for _, points in pieces]), axis=1)
    sizes = np.abs(factors).max(axis=1, initial=0)
    return split[comm.rank :: comm.size], (signals,) if len(sizes) else (), sizes


def _ends(parts: list[Array]) -> Indices:
    return np.cumsum([len(part) for part in parts], dtype=int)[:-1]
