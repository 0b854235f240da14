"""The one observation operator: values at points, or their means over bins of pixels."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from fempde.arrays import Array, Indices
from fempde.pde.space import Space
from fempde.pde.sparse import FullPattern, Pattern
from fempde.runtime.ranks import Comm, total


@dataclass(frozen=True, eq=False)
class Sensors:
    pattern: Pattern | FullPattern
    entries: Array
    slopes: Array  # (axis, entry): their derivatives in each sensor's position, if that is unsure
    comm: Comm

    @staticmethod
    def at(
        space: Space,
        located: tuple[Indices, Array],
        bins: sp.csr_array | None = None,
        *,
        movable: bool = False,
    ) -> "Sensors":
        matrix = space.evaluation(*located)
        if bins is not None:
            matrix = bins @ matrix
        slopes = [slope.data for slope in space.slopes(*located)] if movable else []
        stacked = np.reshape(slopes, (len(slopes), len(matrix.data)))
        return Sensors(Pattern.of(matrix), matrix.data, stacked, space.comm)

    @property
    def count(self) -> int:
        return self.pattern.height

    def __call__(self, fields: Array) -> Array:
        return total(self.comm, self.pattern.multiply(self.entries, fields))

    def transposed(self, weights: Array) -> Array:
        return self.pattern.multiply_transposed(self.entries, weights)

    def on(self, basis: Array) -> "Sensors":
        """The same sensors, for fields given by their coefficients in a basis."""
        every = np.array(
            [self.pattern.multiply(e, basis).T.ravel() for e in (self.entries, *self.slopes)]
        )
        return Sensors(FullPattern(self.count, len(basis)), every[0], every[1:], self.comm)

    def moved(self, shifts: Array) -> "Sensors":
        """To first order in the shifts, which are by (axis, sensor)."""
        change = (shifts[:, self.pattern.rows] * self.slopes).sum(axis=0)
        return replace(self, entries=self.entries + change)

    def gradients(self, fields: Array) -> Array:
        """The fields' derivatives at the sensors, with the axis of the derivative first."""
        return total(self.comm, np.array([self.pattern.multiply(e, fields) for e in self.slopes]))
