"""Fields as users give them (numbers, formulas, callables, dolfinx Functions), in one form."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from dolfinx import fem

from fempde.arrays import Array
from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.formula import Formula

type FieldLike = float | str | Formula | Callable[..., Any] | fem.Function | Field


@dataclass(frozen=True, eq=False)
class Field:
    """A function of position and perhaps of time, which refuses to return NaN."""

    name: str
    rule: Callable[[Array, Array], Any]  # of x (3, points) and t (times, 1)
    varies_in_time: bool = False
    formula: str = ""

    def __call__(self, points: Array) -> Array:
        return self.over(points, np.zeros(1))[0]

    def over(self, points: Array, times: Array) -> Array:
        """The values, with shape (times, points)."""
        x = np.zeros((3, len(points)))
        x[: points.shape[1]] = points.T
        values = np.asarray(self.rule(x, times[:, None]), dtype=float)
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

    def moments(self, points: Array, start: float, span: float) -> Array:
        """Times since the start at which a pulse may hide from a coarse scan.

        They are the kinks in a fine scan of a few points, and the numbers in a formula.
        """
        if not self.varies_in_time or not len(points):
            return np.zeros(0)
        count = 50_000 if self.formula else 4000  # a callable costs a call for each time
        times = span * (np.arange(count) + 0.5) / count
        some = points[np.unique(np.linspace(0, len(points) - 1, 12).astype(int))]
        bends = np.abs(np.diff(self.over(some, start + times), 2, axis=0)).max(axis=1)
        sharpest = np.argsort(bends)[-2000:]
        kinks = times[1 + sharpest[bends[sharpest] > 100 * np.median(bends)]]
        numbers = np.array(re.findall(r"\d*\.?\d+(?:[eE][-+]?\d+)?", self.formula), dtype=float)
        marks = np.unique(np.clip(np.r_[0, numbers - start], 0, span))
        found = np.r_[kinks, marks, (marks[1:] + marks[:-1]) / 2]
        return found[(found > 0) & (found < span)]

    def at_least(self, lowest: float, points: Array) -> Array:
        """The values, none of which may be below `lowest`."""
        values = self(points)
        if len(values) and values.min() < lowest - 1e-9 * np.abs(values).max():
            raise InputError(
                f"{self.name} is {values.min():g} at {place(points[values.argmin()])}: "
                f"it must be at least {lowest:g}"
            )
        return np.maximum(values, lowest)


def place(point: Array) -> str:
    return ", ".join(f"{axis} = {value:.6g}" for axis, value in zip("xyz", point))


def as_field(given: FieldLike, name: str, *, timed: bool = False) -> Field:
    """A callable takes x of shape (3, n), as in dolfinx, and if `timed` it may take t as well."""
    if isinstance(given, Field):
        return given
    if isinstance(given, fem.Constant) and not given.value.shape:
        given = float(given.value)
    if isinstance(given, Real):
        return Field(name, lambda x, t: given)
    if isinstance(given, str):
        given = Formula(given, ("x", "y", "z", "t") if timed else ("x", "y", "z"), name)
    if isinstance(given, Formula):
        return _from_formula(given, name)
    if isinstance(given, fem.Function):
        return _from_function(given, name)
    if not callable(given):
        raise InputError(
            f"{name} must be a number, a formula, a callable or a dolfinx Function, "
            f"not {type(given).__name__}"
        )
    call = given
    parameters = inspect.signature(call).parameters.values()
    if timed and sum(each.default is each.empty for each in parameters) == 2:
        return Field(name, lambda x, t: _each_time(call, x, t), varies_in_time=True)
    try:
        inspect.signature(call).bind(None)
    except TypeError:
        takes = "x of shape (3, n), and perhaps t" if timed else "one argument, x of shape (3, n)"
        raise InputError(f"a callable for {name} must take {takes}") from None
    return Field(name, lambda x, t: call(x))


def _each_time(call: Callable[..., Any], x: Array, times: Array) -> Array:
    # One time a call, so that the user's function may branch on t.
    return np.array([np.atleast_1d(call(x, float(t))) + np.zeros(x.shape[1]) for t in times[:, 0]])


def _from_formula(formula: Formula, name: str) -> Field:
    def rule(x: Array, t: Array) -> Array:
        known = {"x": x[0], "y": x[1], "z": x[2], "t": t}
        return formula(**{key: known[key] for key in formula.names})

    return Field(f'{name} = "{formula.text}"', rule, "t" in formula.names, formula.text)


def _from_function(function: fem.Function, name: str) -> Field:
    """Every rank gets the whole function, so that evaluating it never has to communicate."""
    space = function.function_space
    if space.value_shape:
        raise InputError(f"{name} must be a scalar Function")
    mesh = Domain.from_dolfinx(space.mesh).mesh()
    partitioned, rows = mesh.to_dolfinx(space.mesh.comm)
    if partitioned is not space.mesh:
        function = _onto_simplices(function, partitioned)
        space = function.function_space
    element = space.element.basix_element
    by_cell = np.empty((len(mesh.cells), element.dim))
    own = function.x.array[space.dofmap.list[: len(rows)]]
    for cells, values in space.mesh.comm.allgather((rows, own)):
        by_cell[cells] = values

    def rule(x: Array, t: Array) -> Array:
        cells, reference = mesh.locate(x.T[:, : mesh.points.shape[1]], strict=False)
        return np.einsum("ni,ni->n", element.tabulate(0, reference)[0, ..., 0], by_cell[cells])

    return Field(name, rule)


def _onto_simplices(function: fem.Function, simplices: Any) -> fem.Function:
    source = function.function_space
    degree = source.element.basix_element.degree * simplices.topology.dim
    target = fem.Function(fem.functionspace(simplices, ("DG", degree)))
    cells = np.arange(len(target.function_space.dofmap.list), dtype=np.int32)
    padding = 1e-9 * np.ptp(source.mesh.geometry.x, axis=0).max()
    found = fem.create_interpolation_data(target.function_space, source, cells, padding)
    target.interpolate_nonmatching(function, cells, found)
    return target
