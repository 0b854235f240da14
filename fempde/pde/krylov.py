"""PETSc's solvers, for meshes on several ranks, for large 3D problems, and on request."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import NoReturn

import numpy as np
from dolfinx import fem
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
# The diagonal plus a cycle of multigrid at degree 1. Neither weakens as ranks cut the mesh.
_TWO_LEVELS = {
    "pc_type": "mg",
    "pc_mg_levels": 2,
    "pc_mg_type": "additive",
    "pc_mg_galerkin": "both",
    "mg_levels_ksp_type": "preonly",
    "mg_levels_pc_type": "jacobi",
    "mg_coarse_pc_type": "gamg",
    "mg_coarse_pc_gamg_reuse_interpolation": False,  # or a solve would depend on those before it
}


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
        self._fixed = np.flatnonzero(fixed[:owned])
        self._ghosted = PETSc.Vec().createGhost(self._numbers[owned:], self._sizes, comm=space.comm)
        self._lent: dict[int, tuple[PETSc.KSP, weakref.ref[Solve]]] = {}

    def factorise(self, entries: Array) -> Solve:
        """A solver that has fallen out of use serves again, with its analysis of the pattern.

        Each rank collects its garbage when it likes, so all must agree on what is out of use.
        """
        comm = self._space.comm
        if not all(comm.allgather(np.isfinite(entries).all())):  # multigrid's set-up would fail
            raise SolverFailure("the matrix is not finite")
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
        if self._iterative and space.degree > 1 and "pc_type" not in PETSc.Options():
            krylov.pc.setOptionsPrefix("fempde_")
            for key, value in _TWO_LEVELS.items():
                PETSc.Options("fempde_")[key] = value
            krylov.pc.setFromOptions()
            krylov.pc.setMGInterpolation(1, self._from_degree_1)
        elif self._iterative:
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

    @cached_property
    def _from_degree_1(self) -> PETSc.Mat:
        """The interpolation. dolfinx's own takes fifty times as long on two ranks as on one."""
        fine, points = self._space.function_space, self._space.element.points
        coarse = fem.functionspace(fine.mesh, ("Lagrange", 1)).dofmap
        _, first = np.unique(fine.dofmap.list, return_index=True)
        cells, nodes = np.divmod(first[: self._sizes[0]], len(points))
        weights = np.column_stack([1 - points.sum(axis=1), points])[nodes]
        used, numbering = weights > 1e-12, coarse.index_map
        starts = np.r_[0, np.cumsum(used.sum(axis=1))].astype(PETSc.IntType)
        columns = numbering.local_to_global(coarse.list[cells][used]).astype(PETSc.IntType)
        sizes = self._sizes, (numbering.size_local, numbering.size_global)
        return PETSc.Mat().createAIJ(
            sizes, csr=(starts, columns, weights[used]), comm=self._space.comm
        )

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
        found[:, self._fixed] = 0  # an iteration only comes near that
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
