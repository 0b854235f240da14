"""Fields as users give them (numbers, formulas, callables, dolfinx objects), in one form."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
from dolfinx import fem
from ufl.core.expr import Expr

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.algebra import names_in, substituted
from fempde.inputs.formula import Formula, Steps, evaluate
from fempde.pde.fenics import sampler

type FieldLike = float | str | Formula | Callable[..., Any] | Expr | fem.Expression | Field


@dataclass(frozen=True, eq=False)
class Scope:
    """What a formula may name besides the coordinates and the time."""

    numbers: Mapping[str, float] = field(default_factory=dict)  # each unknown, at a typical value
    series: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)  # times and values

    def variables(self, names: set[str], x: Array, t: Array) -> dict[str, Any]:
        measured = {key: np.interp(t, *self.series[key]) for key in names.intersection(self.series)}
        return {**self.numbers, **dict(zip("xyz", x)), "t": t, **measured}


@dataclass(frozen=True, eq=False)
class Field:
    """A function of position and perhaps of time, which refuses to return NaN.

    A formula with unknowns is evaluated at their typical values, until others are `given`.
    """

    name: str
    rule: Callable[[Array, Array], Any]  # of x (3, points) and t (times, 1)
    varies_in_time: bool = False
    formula: Formula | None = None  # as the user wrote it
    steps: Steps = field(default=(), compare=False)  # what is evaluated; none for a callable
    scope: Scope = field(default_factory=Scope, compare=False)

    def __call__(self, points: Array) -> Array:
        return self.over(points, np.zeros(1))[0]

    def over(self, points: Array, times: Array) -> Array:
        """The values, with shape (times, points)."""
        values = np.asarray(self.rule(coordinates(points), times[:, None]), dtype=float)
        try:
            values = np.broadcast_to(values, (len(times), len(points)))
        except ValueError:
            raise InputError(
                f"{self.name} gave an array of shape {values.shape} for {len(points)} points: "
                "a callable takes x of shape (3, n) and returns n values"
            ) from None
        if not np.isfinite(values).all():
            time, point = np.argwhere(~np.isfinite(values))[0]
            when = f" and t = {times[time]:g}" if self.varies_in_time else ""
            raise InputError(
                f"{self.name} is {values[time, point]} at {place(points[point])}{when}"
            )
        return values

    def at_least(self, lowest: float, points: Array) -> Array:
        """The values, none of which may be below `lowest`."""
        values = self(points)
        if len(values) and values.min() < lowest - 1e-9 * np.abs(values).max():
            raise InputError(
                f"{self.name} is {values.min():g} at {place(points[values.argmin()])}: "
                f"it must be at least {lowest:g}"
            )
        return np.maximum(values, lowest)

    def positive(self, points: Array) -> Array:
        """The values, all of which must be above zero."""
        values = self(points)
        if len(values) and values.min() <= 0:
            raise InputError(
                f"{self.name} is {values.min():g} at {place(points[values.argmin()])}: "
                "it must be positive"
            )
        return values

    @property
    def varies_in_space(self) -> bool:
        """Whether it may: a callable is taken to."""
        return not self.steps or not names_in(self.steps).isdisjoint("xyz")

    @property
    def unknowns(self) -> set[str]:
        return names_in(self.steps).intersection(self.scope.numbers)

    def given(self, values: Mapping[str, float]) -> Field:
        """With these values in place of its unknowns."""
        return self.with_steps(substituted(self.steps, values)) if self.unknowns else self

    def less(self, level: float) -> Field:
        if not level:
            return self
        if self.steps:
            return self.with_steps((*self.steps, level, (np.subtract, 2)))
        return replace(self, rule=lambda x, t: np.asarray(self.rule(x, t), dtype=float) - level)

    def with_steps(self, steps: Steps) -> Field:
        """Another formula under the same name, such as a part of this one."""
        names, scope = names_in(steps), self.scope

        def rule(x: Array, t: Array) -> Array:
            with np.errstate(all="ignore"):
                return evaluate(steps, scope.variables(names, x, t))

        timed = not names.isdisjoint(["t", *scope.series])
        return replace(self, rule=rule, varies_in_time=timed, steps=steps)


def coordinates(points: Array) -> Array:
    """The points as dolfinx gives them to a callable, with shape (3, n)."""
    x = np.zeros((3, len(points)))
    x[: points.shape[1]] = points.T
    return x


def place(point: Array) -> str:
    return ", ".join(f"{axis} = {value:.6g}" for axis, value in zip("xyz", point))


def as_field(
    given: FieldLike, name: str, *, timed: bool = False, scope: Scope | None = None
) -> Field:
    """A callable takes x of shape (3, n), as in dolfinx, and if `timed` it may take t as well."""
    if isinstance(given, Field):
        return given
    if isinstance(given, fem.Constant) and not given.value.shape:
        given = float(given.value)
    if isinstance(given, Real):
        return Field(name, lambda x, t: given, steps=(float(given),))
    if isinstance(given, str | Formula):
        scope = scope or Scope()
        variables = "x", "y", "z", *(("t", *scope.series) if timed else ()), *scope.numbers
        formula = Formula(given, variables, name) if isinstance(given, str) else given
        formula.require_only(variables)
        stated = Field(f'{name} = "{formula.text}"', np.add, formula=formula, scope=scope)
        return stated.with_steps(formula.steps)
    if isinstance(given, Expr | fem.Expression):
        values = sampler(given, name)
        return Field(name, lambda x, t: values(x))
    if not callable(given):
        raise InputError(
            f"{name} must be a number, a formula, a callable, a dolfinx Function or a UFL "
            f"expression, not {type(given).__name__}"
        )
    return _from_callable(given, name, timed)


def _from_callable(call: Callable[..., Any], name: str, timed: bool) -> Field:
    signature = inspect.signature(call)
    later = list(signature.parameters.values())[1:]
    # A parameter that has a default is the time only by its name: `lambda x, k=k` binds a number.
    named = next((each.name for each in later if each.name in ("t", "time")), None)
    needed = [each for each in later if each.default is each.empty and each.kind < 2]
    by_name = named is not None and not needed

    def at(x: Array, t: float) -> Array:
        values = call(x, **{str(named): t}) if by_name else call(x, t)
        return np.atleast_1d(values) + np.zeros(x.shape[1])

    if timed and (by_name or len(needed) == 1):
        # One time a call, so that the user's function may branch on t.
        return Field(name, lambda x, t: np.array([at(x, float(s)) for s in t[:, 0]]), True)
    try:
        signature.bind(None)
    except TypeError:
        takes = "x of shape (3, n), and perhaps t" if timed else "one argument, x of shape (3, n)"
        raise InputError(f"a callable for {name} must take {takes}") from None
    return Field(name, lambda x, t: call(x))
