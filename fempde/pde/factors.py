"""What every solver offers, and sparse factorisations on one rank."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from sksparse import cholmod

from fempde.arrays import Array, Indices, Mask
from fempde.pde.space import Space

NESTED_DISSECTION = 30_000  # unknowns; from here it fills a third less, which repays its cost
PIVOT_THRESHOLD = 0.01  # of its column: a diagonal entry above this is kept, and so is the order

type Solve = Callable[..., Array]
"""solve(loads, transposed=False) solves for loads, one a row and zero at the fixed dofs."""


class SolverFailure(ArithmeticError):
    """The matrix is singular or not positive definite: a fault of the parameters alone."""


class Solver(Protocol):
    def factorise(self, entries: Array) -> Solve: ...


def out_of_memory() -> MemoryError:
    return MemoryError("a factorisation ran out of memory: use a coarser mesh, or more ranks")


def uncoupled(space: Space, fixed: Mask) -> Indices:
    """The entries that are left when each fixed dof keeps only its diagonal."""
    rows, columns = space.pattern.rows, space.pattern.columns
    return np.flatnonzero((rows == columns) | ~(fixed[rows] | fixed[columns]))


@contextmanager
def cholmod_errors() -> Iterator[None]:
    try:
        yield
    except cholmod.CholmodNotPositiveDefiniteError as error:
        raise SolverFailure(str(error)) from error
    except (cholmod.CholmodOutOfMemoryError, cholmod.CholmodOverflowError) as error:
        raise out_of_memory() from error


@cholmod_errors()
def analysed(matrix: sp.csc_array) -> cholmod.CholeskyFactor:
    order = "metis" if matrix.shape[0] > NESTED_DISSECTION else "default"
    return cholmod.CholeskyFactor(matrix, order=order)


def _transpose(space: Space, kept: Indices) -> sp.csc_array:
    """Ones at the kept entries, with the pattern's rows read as columns."""
    starts = np.searchsorted(kept, space.pattern.starts).astype(np.int32)
    arrays = np.ones(len(kept)), space.pattern.columns[kept].astype(np.int32), starts
    return sp.csc_array(arrays, shape=(space.size, space.size))


class Cholesky:
    """CHOLMOD. The pattern is analysed once."""

    def __init__(self, space: Space, fixed: Mask) -> None:
        self._kept = uncoupled(space, fixed)
        self._matrix = _transpose(space, self._kept)
        self._analysis = analysed(self._matrix)

    @cholmod_errors()
    def factorise(self, entries: Array) -> Solve:
        entries.take(self._kept, out=self._matrix.data, mode="clip")
        factor = self._analysis.copy()  # a used factor is simplicial, and slow to use again
        factor.factorize(self._matrix)
        return lambda loads, transposed=False: factor.solve(loads.T).T


class LU:
    """SuperLU, for matrices that are not symmetric."""

    def __init__(self, space: Space, fixed: Mask) -> None:
        self._kept = uncoupled(space, fixed)
        self._matrix = _transpose(space, self._kept)

    def factorise(self, entries: Array) -> Solve:
        from scipy.sparse.linalg import splu

        entries.take(self._kept, out=self._matrix.data, mode="clip")
        options = {"SymmetricMode": True}
        try:
            factor = splu(self._matrix, "MMD_AT_PLUS_A", PIVOT_THRESHOLD, options=options)
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            raise SolverFailure(str(error)) from error
        return lambda loads, transposed=False: factor.solve(loads.T, "N" if transposed else "T").T
