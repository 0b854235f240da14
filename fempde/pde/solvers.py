"""The choice of a solver for the matrices of a space."""

import os

from fempde.arrays import Mask
from fempde.pde.factors import LU, Cholesky, Solve, Solver, SolverFailure
from fempde.pde.krylov import Krylov
from fempde.pde.space import Space
from fempde.pde.substructures import Substructures, interface

__all__ = ["Cholesky", "Solve", "Solver", "SolverFailure", "make_solver"]

LARGEST_DIRECT_3D = 100_000  # unknowns; beyond it conjugate gradients cost less
LARGEST_INTERFACE = 5000  # dofs that ranks share; beyond it their dense matrix is left to MUMPS


def make_solver(space: Space, fixed: Mask, symmetric: bool = True) -> Solver:
    """The best solver for this space, with the dofs marked in `fixed` held at zero.

    A `symmetric` matrix must be positive definite too. Any other gets an LU factorisation.
    """
    iterative = space.mesh.dimension == 3 and space.unknowns > LARGEST_DIRECT_3D
    asked = any(key in os.environ.get("PETSC_OPTIONS", "") for key in ("-ksp_", "-pc_"))
    if not iterative and not asked:
        if space.comm.size == 1:
            return Cholesky(space, fixed) if symmetric else LU(space, fixed)
        if (
            symmetric
            and space.mesh.dimension < 3
            and interface(space, fixed)[2] <= LARGEST_INTERFACE
        ):
            return Substructures(space, fixed)
    return Krylov(space, fixed, iterative=iterative, symmetric=symmetric)
