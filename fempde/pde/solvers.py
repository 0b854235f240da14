"""Solvers for matrices on the pattern of a space."""

import os
from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from sksparse import cholmod

from fempde.arrays import Array, Indices, Mask
from fempde.pde.space import Space

LARGEST_DIRECT_3D = 100_000  # unknowns; beyond it conjugate gradients cost less
LARGEST_INTERFACE = 5000  # dofs that ranks share; beyond it their dense matrix is left to MUMPS

type Solve = Callable[..., Array]
"""solve(loads, transposed=False) solves for loads, one a row and zero at the fixed dofs."""


class SolverFailure(ArithmeticError):
    """The matrix was not positive definite, or the iteration did not converge."""


class Solver(Protocol):
    def factorise(self, entries: Array) -> Solve: ...


def make_solver(space: Space, fixed: Mask, symmetric: bool = True) -> Solver:
    """The best solver for this space, with the dofs marked in `fixed` held at zero.

    A `symmetric` matrix must be positive definite too. Any other gets an LU factorisation.
    """
    iterative = space.mesh.dimension == 3 and space.unknowns > LARGEST_DIRECT_3D
    asked = any(key in os.environ.get("PETSC_OPTIONS", "") for key in ("-ksp_", "-pc_"))
    if not iterative and not asked:
        if space.comm.size == 1:
            return Cholesky(space, fixed) if symmetric else LU(space, fixed)
        from fempde.pde.substructures import Substructures, interface

        if symmetric and interface(space, fixed)[2] <= LARGEST_INTERFACE:
            return Substructures(space, fixed)
    from fempde.pde.krylov import Krylov

    return Krylov(space, fixed, iterative=iterative, symmetric=symmetric)


def uncoupled(space: Space, fixed: Mask) -> Indices:
    """The entries that are left when each fixed dof keeps only its diagonal."""
    rows, columns = space.pattern.rows, space.pattern.columns
    return np.flatnonzero((rows == columns) | ~(fixed[rows] | fixed[columns]))


def analysed(matrix: sp.csc_array) -> cholmod.CholeskyFactor:
    # On a large mesh nested dissection fills a third less, which soon repays its own cost.
    return cholmod.CholeskyFactor(matrix, order="metis" if matrix.shape[0] > 30_000 else "default")


class Cholesky:
    """CHOLMOD on one rank. The pattern is analysed once."""

    def __init__(self, space: Space, fixed: Mask) -> None:
        rows, columns = space.pattern.rows, space.pattern.columns
        self._kept = uncoupled(space, fixed)
        starts = np.searchsorted(rows[self._kept], np.arange(space.size + 1)).astype(np.int32)
        arrays = space.mass[self._kept], columns[self._kept].astype(np.int32), starts
        self._matrix = sp.csc_array(arrays, shape=(space.size, space.size))
        self._analysis = analysed(self._matrix)

    def factorise(self, entries: Array) -> Solve:
        entries.take(self._kept, out=self._matrix.data, mode="clip")
        factor = self._analysis.copy()  # a used factor is simplicial, and slow to use again
        try:
            factor.factorize(self._matrix)
        except cholmod.CholmodError as error:
            raise SolverFailure(str(error)) from error
        return lambda loads, transposed=False: factor.solve(loads.T).T


class LU:
    """SuperLU on one rank, for matrices that are not symmetric."""

    def __init__(self, space: Space, fixed: Mask) -> None:
        self._kept = uncoupled(space, fixed)
        starts = np.searchsorted(space.pattern.rows[self._kept], np.arange(space.size + 1))
        self._pattern = space.pattern.columns[self._kept].astype(np.int32), starts.astype(np.int32)

    def factorise(self, entries: Array) -> Solve:
        from scipy.sparse.linalg import splu

        # Rows read as columns, so this is the transpose.
        transpose = sp.csc_array((entries[self._kept], *self._pattern))
        try:
            factor = splu(transpose, "MMD_AT_PLUS_A", 0.01, options={"SymmetricMode": True})
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
            raise SolverFailure(str(error)) from error
        return lambda loads, transposed=False: factor.solve(loads.T, "N" if transposed else "T").T
