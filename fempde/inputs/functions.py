"""Everything that a formula may name, and the NumPy operation behind each."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fempde.arrays import Array

type Operation = Callable[..., Any]

CONSTANTS = {"pi": math.pi, "e": math.e}


def _special(name: str) -> Operation:
    def apply(argument: Array) -> Array:
        import scipy.special  # a tenth of a second, which most formulas need not pay

        return getattr(scipy.special, name)(argument)

    return apply


def folded(operation: Operation) -> Operation:
    return lambda *arguments: reduce(operation, arguments)


@dataclass(frozen=True)
class Junction:
    """`and`, `or` or `not`."""

    operation: Operation

    def __call__(self, *conditions: Array) -> Array:
        return self.operation(*conditions)


@dataclass(frozen=True)
class Comparison:
    """The operation a < b <= c, given its tests in order."""

    tests: tuple[Operation, ...]

    def __call__(self, *terms: Array) -> Array:
        pairs = zip(self.tests, terms, terms[1:])
        return reduce(np.logical_and, (test(a, b) for test, a, b in pairs))


_OF_ONE_ARGUMENT: dict[str, Operation] = {
    **{
        name: getattr(np, name)
        for stem in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        for name in (stem, "a" + stem, "arc" + stem)
    },
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log2", "log10", "log1p")},
    **{name: getattr(np, name) for name in ("sqrt", "cbrt", "abs", "sign", "floor", "ceil")},
    **{name: _special(name) for name in ("erf", "erfc", "j0", "j1", "i0", "i1", "gamma")},
    "ln": np.log,
    "step": lambda argument: np.heaviside(argument, 1.0),
}

# Each with its number of arguments; None stands for two or more.
FUNCTIONS: dict[str, tuple[Operation, int | None]] = {
    **{name: (operation, 1) for name, operation in _OF_ONE_ARGUMENT.items()},
    "atan2": (np.arctan2, 2),
    "arctan2": (np.arctan2, 2),
    "mod": (np.mod, 2),
    "pow": (np.power, 2),
    "hypot": (folded(np.hypot), None),
    "min": (folded(np.minimum), None),
    "max": (folded(np.maximum), None),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}

OPERATORS: dict[type[ast.AST], Operation] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Not: Junction(np.logical_not),
    ast.And: Junction(folded(np.logical_and)),
    ast.Or: Junction(folded(np.logical_or)),
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
