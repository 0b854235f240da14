"""PETSc's solvers, for meshes on many ranks, for large 3D problems, and on request."""

import weakref

import numpy as np
from petsc4py import PETSc

from fempde.arrays import Array, Mask
from fempde.pde.solvers import Solve, SolverFailure, uncoupled
from fempde.pde.space import Space

TOLERANCE = 1e-11  # of conjugate gradients; the posterior must be smooth well below the noise


class Krylov:
    """MUMPS, or preconditioned conjugate gradients, unless PETSC_OPTIONS asks for another."""

    def __init__(
        self, space: Space, fixed: Mask, *, iterative: bool, symmetric: bool = True
    ) -> None:
        self._space, self._iterative, self._symmetric = space, iterative, symmetric
        self._kept = uncoupled(space, fixed)
        numbers = space.index_map.local_to_global(np.arange(space.size, dtype=np.int32))
        self._numbers = numbers.astype(PETSc.IntType)
        self._vectors = [
            PETSc.Vec().createGhost(
                self._numbers[space.index_map.size_local :],
                (space.index_map.size_local, space.unknowns),
                comm=space.comm,
            )
            for _ in range(2)
        ]
        # A solver that falls out of use comes back here, with its analysis of the pattern.
        self._idle: list[PETSc.KSP] = []
        weakref.finalize(self, _destroy, self._vectors, self._idle)

    def factorise(self, entries: Array) -> Solve:
        krylov = self._idle.pop() if self._idle else self._create()
        matrix, _ = krylov.getOperators()
        matrix.setValuesCOO(entries[self._kept])
        krylov.setUp()

        def solve(loads: Array, transposed: bool = False) -> Array:
            solutions = [self._solve(krylov, load, transposed) for load in loads]
            return np.array(solutions).reshape(loads.shape)

        weakref.finalize(solve, self._idle.append, krylov)
        return solve

    def _create(self) -> PETSc.KSP:
        space = self._space
        sizes = (space.index_map.size_local, space.unknowns)
        matrix = PETSc.Mat().create(space.comm)
        matrix.setSizes((sizes, sizes))
        matrix.setType("aij")
        rows, columns = space.pattern.rows[self._kept], space.pattern.columns[self._kept]
        matrix.setPreallocationCOO(self._numbers[rows], self._numbers[columns])
        if self._symmetric:
            matrix.setOption(PETSc.Mat.Option.SPD, True)
            matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
        krylov = PETSc.KSP().create(space.comm)
        krylov.setOperators(matrix)
        krylov.setTolerances(rtol=TOLERANCE, atol=0.0)
        if self._iterative:
            krylov.setType("cg" if self._symmetric else "gmres")
            # An incomplete factor pays on one rank. Cut into blocks, it loses to the diagonal.
            krylov.pc.setType("bjacobi" if space.comm.size == 1 else "jacobi")
        else:
            krylov.setType("preonly")
            krylov.pc.setType("cholesky" if self._symmetric else "lu")
            krylov.pc.setFactorSolverType("mumps")
        krylov.setFromOptions()
        if krylov.pc.getFactorSolverType() == "mumps":
            # Its threaded tree fails if the number of threads has changed since the analysis.
            krylov.pc.setFactorSetUpSolverType()
            krylov.pc.getFactorMatrix().setMumpsIcntl(48, 0)
        return krylov

    def _solve(self, krylov: PETSc.KSP, load: Array, transposed: bool) -> Array:
        right, solution = self._vectors
        with right.localForm() as local:
            local.array[:] = load
        right.ghostUpdate(PETSc.InsertMode.ADD, PETSc.ScatterMode.REVERSE)
        (krylov.solveTranspose if transposed and not self._symmetric else krylov.solve)(
            right, solution
        )
        if krylov.getConvergedReason() < 0:
            raise SolverFailure(f"PETSc stopped with reason {krylov.getConvergedReason()}")
        solution.ghostUpdate(PETSc.InsertMode.INSERT, PETSc.ScatterMode.FORWARD)
        with solution.localForm() as local:
            return local.array.copy()


def _destroy(*lists: list[PETSc.Object]) -> None:
    for objects in lists:
        for each in objects:
            each.destroy()
