"""A field with unknowns as Sum_k a_k(numbers) times a field without them.

Most formulas factor as they stand. A part that does not, such as exp(-x/L), is a combination of
its own snapshots at a few values of the unknowns. The weights then come from its values at a few
places and times, by empirical interpolation (Barrault, Maday, Nguyen and Patera, 2004).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.algebra import names_in, products
from fempde.inputs.formula import Steps, evaluate
from fempde.inputs.messages import listed
from fempde.pde.fields import Field, coordinates
from fempde.pde.separation import moments
from fempde.pde.solvers import SolverFailure
from fempde.pde.weights import STEP, Interpolated, Named, OpenNumbers, Weights
from fempde.runtime.ranks import Comm

TOLERANCE = 1e-9  # of the snapshots that are trained on, each relative to its own size
TOLERABLE = 1e-7  # of others
MOST_SNAPSHOTS = 80
TAIL = 1e-6  # of an unbounded prior, at each end, that the snapshots do not reach
NEIGHBOURHOOD = 1e-2  # of each number's scale
PLACES, TRAINING_PLACES, TRAINING_VALUES, TEST_VALUES = 30_000, 1500, 200, 32
ROUNDS = 5


def weighted_fields(
    field: Field,
    weights: Weights,
    comm: Comm,
    points: Array,
    period: tuple[float, float] = (0.0, 0.0),
) -> list[tuple[int, Field]]:
    """Each plain field with its row in `weights`, for this rank's points and (start, span)."""
    if not field.unknowns:
        return [(0, field)]
    found: list[tuple[int, Field]] = []
    for weight, steps in products(field.steps, field.unknowns):
        rest = field.with_steps(steps)
        if not rest.unknowns:
            found.append((weights.row(weight), rest))
            continue
        some = np.random.default_rng(0).permutation(len(points))[: PLACES // comm.size]
        if len(everywhere := np.vstack(comm.allgather(points[some]))):
            mixture, snapshots = _interpolated(weight, rest, weights.numbers, everywhere, period)
            found += enumerate(snapshots, weights.row(mixture))
    return found


def factors(field: Field) -> bool:
    """Whether the field needs no interpolation, and so is exact for any values of its unknowns."""
    unknowns = field.unknowns
    pairs = products(field.steps, unknowns) if unknowns else []
    return all(names_in(rest).isdisjoint(unknowns) for _, rest in pairs)


def _interpolated(
    weight: Steps, field: Field, numbers: OpenNumbers, points: Array, period: tuple[float, float]
) -> tuple[Interpolated, list[Field]]:
    rng, names = np.random.default_rng(0), sorted(field.unknowns)
    quantiles = _quantiles(field, names, numbers)
    places = _places(field, points, *period, rng)

    def drawn(count: int) -> Array:  # with many at the ends, where interpolation is hardest
        return quantiles(np.clip(rng.uniform(-0.1, 1.1, (len(names), count)), 0, 1))

    def sampled(values: Array, at: Indices | slice) -> Array:
        variables = {key: each[at] for key, each in places.items()}
        with np.errstate(all="ignore"):
            table = evaluate(field.steps, variables | dict(zip(names, values[..., None])))
        if not np.isfinite(table).all():
            raise _too_wide(field, names, "it has no value somewhere in")
        return table

    centre = quantiles(np.full((len(names), 1), 0.5))
    values = np.hstack([centre, drawn(TRAINING_VALUES)])
    trained: Indices = np.arange(min(TRAINING_PLACES, len(next(iter(places.values())))))
    for _ in range(ROUNDS):
        table = sampled(values, trained)
        rows, columns, to_basis, to_snapshots = _cross(table)
        if len(rows) > MOST_SNAPSHOTS:
            break
        fresh, chosen = drawn(TEST_VALUES), trained[columns]
        exact, snapshots = sampled(fresh, slice(None)), sampled(values[:, rows], slice(None))
        miss = np.abs((to_snapshots @ (to_basis @ exact[:, chosen].T)).T @ snapshots - exact)
        if (miss.max(axis=1) <= TOLERABLE * np.abs(exact).max(axis=1) + 1e-290).all():
            at = {key: each[chosen, None] for key, each in places.items()}
            low, high = quantiles(np.tile([0.0, 1.0], (len(names), 1))).T
            mixture = _mixture(weight, field, at, (to_basis, to_snapshots), names, (low, high))
            return Interpolated(len(rows), mixture), [
                field.given(dict(zip(names, each))) for each in values.T[rows]
            ]
        values = np.hstack([values, fresh, drawn(TRAINING_VALUES)])
        trained = np.union1d(trained, np.argsort(miss, axis=1)[:, -20:])
    raise _too_wide(field, names, "it takes too many shapes over")


def _mixture(
    weight: Steps,
    field: Field,
    at: dict[str, Array],
    matrices: tuple[Array, Array],
    names: list[str],
    ends: tuple[Array, Array],
) -> Callable[[Named], Array]:
    slack = STEP * (ends[1] - ends[0])
    limits = list(zip(names, ends[0] - slack, ends[1] + slack))

    def mixture(named: Named) -> Array:
        for name, low, high in limits:
            if not low <= named[name][0] <= high:
                raise SolverFailure(f"{name} = {named[name][0]:g} is outside its prior")
        # One after the other, since their product is ill conditioned.
        shares = matrices[1] @ (matrices[0] @ evaluate(field.steps, {**at, **named}))
        return shares * evaluate(weight, named)

    return mixture


def _cross(table: Array) -> tuple[Indices, Indices, Array, Array]:
    """Rows that span the table, the first among them, and columns that tell them apart.

    This is Gaussian elimination with full pivoting. The two matrices take a row's values in those
    columns to its coefficients in the eliminated rows, and these to its shares of the chosen rows.
    """
    sizes = np.abs(table).max(axis=1) + 1e-290
    rows: list[int] = []
    rest, columns, basis, shares = table / sizes[:, None], [], [], []
    row = 0 if table[0].any() else int(sizes.argmax())
    if not table.any():
        return np.zeros(1, int), np.zeros(1, int), np.zeros((1, 1)), np.zeros((1, 1))
    while np.abs(rest[row]).max() > TOLERANCE and len(rows) <= MOST_SNAPSHOTS:
        column = int(np.abs(rest[row]).argmax())
        rows.append(row)
        columns.append(column)
        basis.append(rest[row] / rest[row, column])
        shares.append(rest[:, column].copy())
        rest -= np.outer(shares[-1], basis[-1])
        row = int(np.abs(rest).max(axis=1).argmax())
    lower, upper = np.array(basis)[:, columns].T, np.array(shares)[:, rows]
    to_basis = solve_triangular(lower, np.eye(len(rows)), lower=True)
    to_snapshots = solve_triangular(upper, np.eye(len(rows))) / sizes[rows, None]
    return np.array(rows), np.array(columns), to_basis, to_snapshots


def _quantiles(field: Field, names: list[str], numbers: OpenNumbers) -> Callable[[Array], Array]:
    """From shares in [0, 1], by (name, draw), to values over the range that must be served."""
    if (near := numbers.near) is not None:
        which = [numbers.names.index(name) for name in names]
        reach = NEIGHBOURHOOD * numbers.scales(near)[which, None]
        return lambda shares: near[which, None] + reach * (2 * shares - 1)
    if "D" in names and "D" not in numbers.laws:
        raise InputError(f"{field.name}: to use D in this way, give its range in [unknowns].")

    def one(law: Any, shares: Array) -> Array:
        ends = law.ppf(np.array([0, 1, TAIL, 1 - TAIL]))
        if np.isfinite(ends[:2]).all():
            return law.ppf(shares)
        low, high = ends[2:]
        return low * (high / low) ** shares if ends[0] >= 0 else low + (high - low) * shares

    return lambda shares: np.array([one(numbers.laws[n], s) for n, s in zip(names, shares)])


def _places(
    field: Field, points: Array, start: float, span: float, rng: np.random.Generator
) -> dict[str, Array]:
    """The formula's other variables at pairs of a point and a time, in random order."""
    times = np.full(len(points), start)
    if field.varies_in_time:
        brief = np.r_[span, span * np.geomspace(1e-9, 1, 64), moments(field, points, start, span)]
        times = rng.uniform(0, span, PLACES)
        times[::4] = rng.choice(brief, len(times[::4]))
        points, times = points[rng.integers(len(points), size=PLACES)], start + times
    names = names_in(field.steps) - field.unknowns
    variables = field.scope.variables(names, coordinates(rng.permutation(points)), times)
    return {name: variables[name] for name in names | {"t"}}


def _too_wide(field: Field, names: list[str], cause: str) -> InputError:
    return InputError(f"{field.name}: {cause} the prior of {listed(names)}: narrow the range.")
