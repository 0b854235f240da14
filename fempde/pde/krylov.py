"""PETSc's solvers, for meshes on several ranks, for large 3D problems, and on request."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import numpy as np
from petsc4py import PETSc

from fempde.arrays import Array, Mask
from fempde.errors import InputError
from fempde.pde.factors import Solve, SolverFailure, out_of_memory, uncoupled
from fempde.pde.space import Space

TOLERANCE = 1e-11  # of an iteration; the posterior must be smooth well below the noise
_EXACT = ("cholesky", "lu")  # the preconditioners of which one application is a solve
_NO_MEMORY = 55  # PETSC_ERR_MEM
_Reason = PETSc.KSP.ConvergedReason
_BAD_MATRIX = (_Reason.DIVERGED_INDEFINITE_MAT, _Reason.DIVERGED_NANORINF)
_BAD_PRECONDITIONER = (_Reason.DIVERGED_INDEFINITE_PC, _Reason.DIVERGED_PCSETUP_FAILED)


class Krylov:
    """MUMPS, or a preconditioned iteration, unless PETSC_OPTIONS asks for another."""

    def __init__(
        self, space: Space, fixed: Mask, *, iterative: bool, symmetric: bool = True
    ) -> None:
        self._space, self._iterative, self._symmetric = space, iterative, symmetric
        self._kept = uncoupled(space, fixed)
        numbers = space.index_map.local_to_global(np.arange(space.size, dtype=np.int32))
        self._numbers = numbers.astype(PETSc.IntType)
        self._sizes = owned, _ = space.index_map.size_local, space.unknowns
        self._ghosted = PETSc.Vec().createGhost(self._numbers[owned:], self._sizes, comm=space.comm)
        self._lent: dict[int, tuple[PETSc.KSP, weakref.ref[Solve]]] = {}

    def factorise(self, entries: Array) -> Solve:
        """A solver that has fallen out of use serves again, with its analysis of the pattern.

        Each rank collects its garbage when it likes, so all must agree on what is out of use.
        """
        comm = self._space.comm
        idle = {k for k, (_, user) in self._lent.items() if user() is None}
        index = min(set.intersection(*comm.allgather(idle)), default=len(self._lent))
        with _petsc_errors():
            PETSc.garbage_cleanup(comm)
            krylov = self._lent[index][0] if index in self._lent else self._create()
            krylov.getOperators()[0].setValuesCOO(entries[self._kept])
            krylov.pc.setUp()

        def solve(loads: Array, transposed: bool = False) -> Array:
            with _petsc_errors():
                return self._solve(krylov, loads, transposed and not self._symmetric)

        self._lent[index] = krylov, weakref.ref(solve)
        return solve

    def _create(self) -> PETSc.KSP:
        space, symmetric = self._space, self._symmetric
        matrix = PETSc.Mat().create(space.comm)
        matrix.setSizes((self._sizes, self._sizes))
        matrix.setType("aij")
        rows, columns = space.pattern.rows[self._kept], space.pattern.columns[self._kept]
        matrix.setPreallocationCOO(self._numbers[rows], self._numbers[columns])
        if symmetric:
            matrix.setOption(PETSc.Mat.Option.SPD, True)
            matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
        krylov = PETSc.KSP().create(space.comm)
        krylov.setOperators(matrix)
        krylov.setTolerances(rtol=TOLERANCE, atol=0.0)
        if self._iterative:
            # An incomplete factor pays on one rank. Cut into blocks, it loses to the diagonal.
            krylov.pc.setType("bjacobi" if space.comm.size == 1 else "jacobi")
        else:
            krylov.pc.setType("cholesky" if symmetric else "lu")
            krylov.pc.setFactorSolverType("mumps")
        krylov.pc.setFromOptions()
        exact = krylov.pc.getType() in _EXACT
        krylov.setType("preonly" if exact else "cg" if symmetric else "gmres")
        krylov.setFromOptions()
        if not symmetric and (krylov.pc.getType() == "cholesky" or krylov.getType() == "cg"):
            _fail("was asked for a solver of symmetric matrices, but a flow makes them unsymmetric")
        if not exact and krylov.getType() in ("preonly", "none"):
            _fail("would apply a preconditioner once, which is no solution; leave out -ksp_type")
        if exact and krylov.pc.getFactorSolverType() == "mumps":
            # Its threaded tree fails if the number of threads has changed since the analysis.
            krylov.pc.setFactorSetUpSolverType()
            krylov.pc.getFactorMatrix().setMumpsIcntl(48, 0)
        return krylov

    def _solve(self, krylov: PETSc.KSP, loads: Array, transposed: bool) -> Array:
        (owned, _), comm = self._sizes, self._space.comm
        right = self._exchanged(loads, PETSc.InsertMode.ADD, PETSc.ScatterMode.REVERSE)
        right, found = right[:, :owned].copy(), np.zeros((len(loads), owned))
        if krylov.getType() == "preonly" and len(loads) > 1 and not transposed:
            sizes = self._sizes, (PETSc.DECIDE, len(loads))
            blocks = [PETSc.Mat().createDense(sizes, array=x.T, comm=comm) for x in (right, found)]
            krylov.matSolve(*blocks)
            _destroy(blocks)
            self._check(krylov)
        else:
            for pair in zip(right, found):
                vectors = [PETSc.Vec().createWithArray(x, self._sizes, comm=comm) for x in pair]
                (krylov.solveTranspose if transposed else krylov.solve)(*vectors)
                _destroy(vectors)
                self._check(krylov)
        return self._exchanged(found, PETSc.InsertMode.INSERT, PETSc.ScatterMode.FORWARD)

    def _exchanged(self, block: Array, how: int, direction: int) -> Array:
        """Each row, with its ghosts, after they are sent to their owners or fetched from them."""
        result = np.empty((len(block), self._space.size))
        with self._ghosted.localForm() as local:
            for row, exchanged in zip(block, result):
                local.array[: len(row)] = row
                self._ghosted.ghostUpdate(how, direction)
                exchanged[:] = local.array
        return result

    def _check(self, krylov: PETSc.KSP) -> None:
        """Only a fault of the matrix is a SolverFailure, which a fit takes as zero likelihood."""
        reason = krylov.getConvergedReason()
        if reason >= 0 and (reason != _Reason.CONVERGED_ITS or krylov.pc.getType() in _EXACT):
            return
        failed = krylov.pc.getFailedReason()
        if self._space.comm.allreduce(failed == PETSc.PC.FailedReason.FACTOR_OUTMEMORY):
            raise out_of_memory()
        trusted = krylov.pc.getType() in (*_EXACT, "jacobi")
        if reason in _BAD_MATRIX or (trusted and reason in _BAD_PRECONDITIONER):
            raise SolverFailure("the matrix is singular or not positive definite")
        _fail(f"did not converge in {krylov.getIterationNumber()} iterations (reason {reason})")


@contextmanager
def _petsc_errors() -> Iterator[None]:
    try:
        yield
    except PETSc.Error as error:
        if error.ierr == _NO_MEMORY:
            raise out_of_memory() from error
        _fail(f"cannot use its solver ({str(error).splitlines()[-1].partition('] ')[2]})")


def _fail(cause: str) -> NoReturn:
    if options := os.environ.get("PETSC_OPTIONS", "").replace("-no_signal_handler", "").strip():
        raise InputError(f"with PETSC_OPTIONS={options!r}, PETSc {cause}")
    raise InputError(f"PETSc {cause}. Choose another solver: PETSC_OPTIONS='-pc_type gamg'")


def _destroy(objects: list[PETSc.Object]) -> None:
    for each in objects:
        each.destroy()
