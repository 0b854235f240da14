"""The one observation operator: values at points, or their means over bins and regions."""

from dataclasses import dataclass

import scipy.sparse as sp
from mpi4py import MPI

from fempde.arrays import Array
from fempde.pde.sparse import FullPattern, Pattern
from fempde.runtime.ranks import Comm, total


@dataclass(frozen=True, eq=False)
class Sensors:
    pattern: Pattern | FullPattern
    entries: Array
    comm: Comm

    @staticmethod
    def of(matrix: sp.csr_array, comm: Comm, means: sp.csr_array | None = None) -> Sensors:
        """From this rank's matrix of values at points, and the one that averages the points."""
        matrix = matrix if means is None else means @ matrix
        return Sensors(Pattern.of(matrix), matrix.data, comm)

    @property
    def count(self) -> int:
        return self.pattern.height

    def __call__(self, fields: Array) -> Array:
        return total(self.comm, self.pattern.multiply(self.entries, fields))

    def transposed(self, weights: Array) -> Array:
        return self.pattern.multiply_transposed(self.entries, weights)

    def on(self, basis: Array) -> Sensors:
        """The same sensors, for fields given by their coefficients in a basis."""
        return Sensors(FullPattern(self.count, len(basis)), self(basis).T.ravel(), MPI.COMM_SELF)
