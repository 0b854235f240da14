"""The unknowns of the equation, each a map from its coordinates to its value.

Each has that map, its tangent (for directions along the first axis) and its adjoint.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.bayes.links import Link
from fempde.bayes.numbers import Number
from fempde.pde.system import System


@dataclass(frozen=True, eq=False)
class Numbers:
    """The equation's open numbers, in its order. One that is fixed has no coordinate."""

    each: tuple[Number | float, ...]

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """The values, and their derivatives by (coordinate, number)."""
        values, derivatives, k = np.empty(len(self.each)), np.zeros((len(z), len(self.each))), 0
        for index, number in enumerate(self.each):
            if isinstance(number, Number):
                values[index], derivatives[k, index] = number(z[k]), number.derivative(z[k])
                k += 1
            else:
                values[index] = number
        return values, derivatives


@dataclass(frozen=True, eq=False)
class AbsorptionField:
    """f = link(coefficients @ modes), at the quadrature points."""

    modes: Array  # (mode, node)
    link: Link

    def __call__(self, system: System, coefficients: Array) -> tuple[Array, Array]:
        """f, and the F that the derivatives start from."""
        F = system.sample(coefficients @ self.modes)
        return self.link(F), F

    def tangent(self, system: System, F: Array, directions: Array) -> Array:
        return self.link.derivative(F) * system.sample(directions @ self.modes)

    def adjoint(self, system: System, F: Array, weights: Array) -> Array:
        return self.modes @ system.sample_transposed(weights * self.link.derivative(F))


@dataclass(frozen=True, eq=False)
class KnownAbsorption:
    values: Array  # at the quadrature points

    def __call__(self, system: System, coefficients: Array) -> tuple[Array, Array]:
        return self.values, self.values

    def tangent(self, system: System, F: Array, directions: Array) -> Array:
        return np.zeros((len(directions), len(self.values)))

    def adjoint(self, system: System, F: Array, weights: Array) -> Array:
        return np.zeros(0)


@dataclass(frozen=True, eq=False)
class InitialState:
    """u0 less the ambient level: a stated part, or modes whose coefficients are inferred."""

    stated: Callable[[Array], tuple[Array, Array]]  # numbers to sensors, with the derivatives
    projected: Array  # (mode, dof)
    seen: Array  # (mode, sensor)
    at_nodes: Callable[[Array, Array], Array]  # from the numbers and the coefficients
