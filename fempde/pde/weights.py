"""Functions of the open numbers alone, which weigh matrices and loads that are assembled once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array
from fempde.inputs.algebra import ONE
from fempde.inputs.formula import Steps, evaluate
from fempde.inputs.unknowns import Law
from fempde.pde.solvers import SolverFailure

STEP = 1e-5  # of a number's scale: central differences are then right to about ten digits

type Named = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class OpenNumbers:
    """The numbers that an equation leaves open, with the priors of those that are declared."""

    names: tuple[str, ...]
    laws: Mapping[str, Law]
    near: Array | None = None  # if only the neighbourhood of these values is of interest

    def named(self, numbers: Array) -> dict[str, float]:
        return dict(zip(self.names, map(float, numbers), strict=True))

    def described(self, numbers: Array) -> str:
        return ", ".join(f"{name} = {value:g}" for name, value in zip(self.names, numbers))

    def scales(self, numbers: Array) -> Array:
        """Each number's size, or a share of its prior's width if it is near zero or well known."""
        least, most = self._limits
        return np.minimum(np.maximum(np.abs(numbers), least), most)

    def differentiated(
        self, function: Callable[[Named], Array], numbers: Array
    ) -> tuple[Array, Array]:
        """The values and the Jacobian of a function that takes trials along its last axis."""
        steps, count = STEP * self.scales(numbers), len(numbers)
        trials = numbers[:, None] + steps[:, None] * self._stencil
        with np.errstate(all="ignore"):
            table = function(dict(zip(self.names, trials)))
            if not np.isfinite(table).all():
                raise SolverFailure(f"a formula has no value at {self.described(numbers)}")
        return table[:, 0], (table[:, 1 : 1 + count] - table[:, 1 + count :]) / (2 * steps)

    @cached_property
    def _stencil(self) -> Array:
        each = np.eye(len(self.names))
        return np.column_stack([np.zeros(len(each)), each, -each])

    @cached_property
    def _limits(self) -> Array:
        def limits(law: Law | None) -> tuple[float, float]:
            if law is None:
                return 1e-290, np.inf
            lowest, low, high = law.ppf(np.array([0, 0.16, 0.84]))
            least = 1e-3 * (high - low if lowest < 0 else low)
            return 1e-290 if lowest > 0 else least, high - low

        return np.reshape([limits(self.laws.get(name)) for name in self.names], (-1, 2)).T


@dataclass(frozen=True, eq=False)
class Interpolated:
    """`count` weights that have no formula. `at` gives them by (weight, trial)."""

    count: int
    at: Callable[[Named], Array]


type Weight = Steps | Interpolated


class Weights:
    """A list of weights that grows as they are asked for. The first is the constant 1."""

    def __init__(self, numbers: OpenNumbers) -> None:
        self.numbers, self.count = numbers, 1
        self._rows: dict[Weight, int] = {ONE: 0}
        self._linear = np.zeros((1, len(numbers.names)))  # the Jacobian of the bare names
        self._others: list[Weight] = []
        self._other_rows = np.zeros(0, int)
        self._latest: tuple[bytes, Array, Array] | None = None

    def row(self, weight: Weight) -> int:
        """Where the weight stands, or the first of several."""
        if weight not in self._rows:
            self._rows[weight], self._latest = self.count, None
            count = weight.count if isinstance(weight, Interpolated) else 1
            bare = [weight == (name,) for name in self.numbers.names]
            self._linear = np.vstack([self._linear, *[bare] * count])
            if not any(bare):
                self._others.append(weight)
                self._other_rows = np.r_[self._other_rows, self.count + np.arange(count)]
            self.count += count
        return self._rows[weight]

    def __call__(self, numbers: Array) -> tuple[Array, Array]:
        """The weights, and their Jacobian by (weight, number)."""
        key = numbers.tobytes()
        if self._latest is None or self._latest[0] != key:
            values, jacobian = self._linear @ numbers, self._linear
            values[0] = 1
            if self._others:
                rows, jacobian = self._other_rows, jacobian.copy()
                values[rows], jacobian[rows] = self.numbers.differentiated(self._table, numbers)
            self._latest = key, values, jacobian
        return self._latest[1:]

    def _table(self, named: Named) -> Array:
        return np.concatenate(
            [
                each.at(named) if isinstance(each, Interpolated) else evaluate(each, named)[None]
                for each in self._others
            ]
        )
