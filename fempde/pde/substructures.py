"""A direct solver for a mesh of one or two dimensions that is spread over a few ranks.

Each rank factorises its own part with the dofs that it shares numbered last. The last block of that
factor gives its Schur complement, and the sum of those is small enough for every rank to hold. A
solve is then one sum over the ranks between a forward and a backward substitution.

The sum is small only where ranks meet along lines. There it beats the best of PETSc's solvers
several times over, which benchmarks/solvers.py measures.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from sksparse import cholmod

from fempde.arrays import Array, Indices, Mask
from fempde.pde.factors import Solve, SolverFailure, analysed, cholmod_errors, out_of_memory
from fempde.pde.space import Space
from fempde.runtime.ranks import total


def interface(space: Space, fixed: Mask) -> tuple[Indices, Indices, int]:
    """This rank's free dofs that others hold too, their places among all such, and how many."""
    shared = np.flatnonzero((space.sum_shared(np.ones(space.size)) > 1) & ~fixed)
    numbers = space.index_map.local_to_global(shared.astype(np.int32))
    every = np.unique(np.concatenate(space.comm.allgather(numbers)))
    return shared, np.searchsorted(every, numbers), len(every)


class Substructures:
    def __init__(self, space: Space, fixed: Mask) -> None:
        self._comm = space.comm
        self._shared, self._places, self._count = interface(space, fixed)
        # The entries' own numbers, plus one, ride through the reordering in place of values.
        numbered = space.pattern.matrix(np.arange(1.0, len(space.mass) + 1))
        used = np.diff(space.pattern.starts) > 0  # a ghost may touch none of this rank's cells
        inner = np.setdiff1d(np.flatnonzero(used & ~fixed), self._shared)
        self._edge = self._places[used[self._shared]]
        order = np.r_[inner, self._shared[used[self._shared]]]
        if len(inner):
            # Ordered with the shared dofs in view, so that what lies next to them comes late.
            ranked = analysed(numbered[order][:, order].tocsc()).perm
            order[: len(inner)] = order[ranked[ranked < len(inner)]]
        self._order, self._inner = order, len(inner)
        self._matrix = sp.triu(numbered[order][:, order], format="csc")
        self._kept = self._matrix.data.astype(np.int64) - 1
        self._edge_diagonal = self._matrix.indptr[self._inner + 1 :] - 1
        if len(order):
            self._analysis = cholmod.CholeskyFactor(self._matrix, lower=False, order="natural")

    def factorise(self, entries: Array) -> Solve:
        edge, inner = self._edge, self._inner
        schur, factor, corner = np.zeros((self._count,) * 2), None, np.zeros((0, 0))
        indefinite = exhausted = False
        if len(self._order):
            self._matrix.data[:] = entries[self._kept]
            # One rank's part need not be definite where it is cut, so it is propped up there.
            prop = 4 * np.abs(self._matrix.data[self._edge_diagonal])
            self._matrix.data[self._edge_diagonal] += prop
            try:
                with cholmod_errors():
                    factor = self._analysis.copy()
                    factor.factorize(self._matrix)
                # A copy, since scikit-sparse's view of a factor keeps it alive for ever.
                corner = factor.get_factor(lower=True)[inner:, inner:].toarray()
                schur[np.ix_(edge, edge)] = corner @ corner.T - np.diag(prop)
            except SolverFailure:
                indefinite = True
            except MemoryError:
                exhausted = True
        indefinite, exhausted = total(self._comm, np.array([indefinite, exhausted], dtype=float))
        if exhausted:
            raise out_of_memory()
        upper, failed = lapack.dpotrf(total(self._comm, schur)) if self._count else (schur, 0)
        if indefinite or failed:
            raise SolverFailure("the matrix is not positive definite")

        def solve(loads: Array, transposed: bool = False) -> Array:
            solution, on_edge = np.zeros_like(loads), np.zeros((len(loads), self._count))
            if factor is not None:
                halfway = factor.solve(loads.take(self._order, axis=1).T, system="L").T
                on_edge[:, edge] = halfway[:, inner:] @ corner.T
            if self._count:
                on_edge = lapack.dpotrs(upper, total(self._comm, on_edge).T)[0].T
            if factor is not None:
                halfway[:, inner:] = on_edge[:, edge] @ corner
                for row, found in zip(solution, factor.solve(halfway.T, system="Lt").T):
                    row[self._order] = found
            solution[:, self._shared] = on_edge[:, self._places]
            return solution

        return solve
