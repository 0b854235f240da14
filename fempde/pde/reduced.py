"""The same system, projected on a small basis, so that its cost no longer depends on the mesh."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from mpi4py import MPI
from scipy.linalg import lapack

from fempde.arrays import Array, Indices
from fempde.pde.forcing import Forcing
from fempde.pde.solvers import Solve, SolverFailure
from fempde.pde.system import SparseSystem
from fempde.runtime.ranks import Comm, total

POINTS_PER_VECTOR = 15


class ReducedSystem:
    """A Galerkin projection on some free fields, followed by the boundary values as fixed ones.

    M_f is exact at `absorption`. Its change from there is integrated on a subset of the points.
    The basis is spread over the ranks as the mesh is, and each rank gets the whole projection.
    """

    def __init__(self, full: SparseSystem, free: Array, values: Array, absorption: Array) -> None:
        self._full, self._free, self.symmetric = full, len(free), full.symmetric
        self._held = _row_space(values, full.comm)
        self.basis = np.vstack([free, self._held])
        self.comm = MPI.COMM_SELF
        self.size = self.unknowns = len(self.basis)
        rule = full.interior
        share = len(rule.points) / full.comm.allreduce(len(rule.points))
        count = int(np.ceil(POINTS_PER_VECTOR * self.size * share))
        self._points, weights = _thinned(rule.points, rule.weights.ravel(), count)
        self._weights = np.concatenate(full.comm.allgather(weights))
        self._table = self.sampled(self.basis)
        self.mass = self._projected(full.mass)
        self._matrices = np.array([self._projected(each) for each in full.terms.matrices])
        self._exact, self._exact_at = self._projected(rule.mass(absorption)), self.kept(absorption)
        self._single = (self._table * np.sqrt(self._weights)).astype(np.float32)
        self._thinned_mass = self._table * self._weights @ self._table.T

    def kept(self, values: Array) -> Array:
        """Of values at the full system's points, those at this one's."""
        return np.concatenate(self._full.comm.allgather(values[self._points]))

    def sampled(self, fields: Array) -> Array:
        """Fields of the full system at this one's points."""
        own = self._full.interior.evaluate_at(fields, self._points)
        return np.hstack(self._full.comm.allgather(own))

    def coefficients(self, fields: Array) -> Array:
        """Of fields that are zero at the fixed dofs. The free part of the basis is orthonormal."""
        found = self._full.inner(fields, self.basis)
        found[:, self._free :] = 0
        return found

    def forcing(self, full: Forcing) -> Forcing:
        values, comm = np.zeros((len(full.values), self.size)), self._full.comm
        values[:, self._free :] = total(comm, full.values @ self._held.T)
        initial, loads = self.coefficients(full.initial), total(comm, full.loads @ self.basis.T)
        return replace(full, initial=initial, values=values, loads=loads)

    def operator(self, numbers: Array, absorption: Array) -> Array:
        self._full.terms.check(numbers)
        entries = self._weighted_mass(absorption - self._exact_at) + self._exact
        for weight, matrix in zip(self._full.terms.at(numbers)[0], self._matrices):
            entries += weight * matrix
        return entries

    def multiply(self, entries: Array, block: Array, transposed: bool = False) -> Array:
        return block @ (entries.T if transposed else entries)

    def multiply_each(self, matrices: Array, block: Array) -> Array:
        return block @ matrices

    def weigh(self, block: Array) -> Array:
        return block @ self.mass

    def factorise(self, entries: Array) -> Solve:
        free, inverse = slice(self._free), np.zeros_like(entries)
        if self.symmetric:
            upper, failed = lapack.dpotrf(entries[free, free])
            root = lapack.dtrtri(upper)[0]
            inverse[free, free] = root @ root.T
        else:
            inverse[free, free], failed = lapack.dgetri(*lapack.dgetrf(entries[free, free])[:2])
        if failed:
            raise SolverFailure("the projected matrix cannot be factorised")
        return lambda loads, transposed=False: loads @ (inverse.T if transposed else inverse)

    def perturbation(
        self, numbers: Array, dnumbers: Array, dabsorption: Array
    ) -> Callable[[Array], Array]:
        weighted = (dabsorption * self._weights)[:, None]
        dweights = dnumbers @ self._full.terms.at(numbers)[1].T

        def apply(block: Array) -> Array:
            by_point = (weighted * (block @ self._table)).reshape(-1, len(self._weights))
            loads = (by_point @ self._table.T).reshape(len(dnumbers), *block.shape)
            return loads + np.tensordot(dweights, block @ self._matrices, 1)

        return apply

    def sensitivity(self, numbers: Array, left: Array, right: Array) -> tuple[Array, Array]:
        left, right = left.reshape(-1, self.size), right.reshape(-1, self.size)
        by_point = np.einsum("kq,kq->q", left @ self._table, right @ self._table)
        by_weight = self._matrices.reshape(len(self._matrices), -1) @ (right.T @ left).ravel()
        return by_weight @ self._full.terms.at(numbers)[1], by_point * self._weights

    def sample(self, fields: Array) -> Array:
        return fields  # the nodes of f are the points themselves

    def sample_transposed(self, values: Array) -> Array:
        return values

    def _projected(self, entries: Array) -> Array:
        """Transposed, since vectors are rows."""
        return total(self._full.comm, self._full.multiply(entries, self.basis) @ self.basis.T)

    def _weighted_mass(self, change: Array) -> Array:
        """A symmetric product is half the work, and a mere change needs only single precision."""
        least = change.min()
        scaled = self._single * np.sqrt(change - least, dtype=np.float32)
        return least * self._thinned_mass + scaled @ scaled.T


def _row_space(vectors: Array, comm: Comm) -> Array:
    """Orthonormal rows that span these, whatever their sizes, and are zero where they all are."""
    used = vectors.any(axis=0)
    whole = np.hstack(parts := comm.allgather(vectors[:, used]))
    whole = whole[whole.any(axis=1)]
    scaled = whole / np.abs(whole).max(axis=1, keepdims=True, initial=0)
    _, strengths, axes = np.linalg.svd(scaled, full_matrices=False)
    rows = np.zeros((np.count_nonzero(strengths > 1e-12), len(used)))
    first = sum(part.shape[1] for part in parts[: comm.rank])
    rows[:, used] = axes[: len(rows), first : first + used.sum()]
    return rows


def extended(system: SparseSystem, basis: Array, fields: Array, tolerance: float) -> Array:
    """An orthonormal basis of free fields, with what it lacks to hold these to `tolerance`."""
    fields = fields.reshape(math.prod(fields.shape[:-1]), system.size).copy()
    fields[:, system.fixed] = 0
    norms = np.sqrt(total(system.comm, np.einsum("ki,ki->k", fields, system.weigh(fields))))
    fields /= np.maximum(norms, 1e-6 * norms.max(initial=0) + 1e-300)[:, None]
    for least in (tolerance**2, 0.5):  # a second pass makes up for rounding in the first
        fields -= system.inner(fields, basis) @ basis
        strengths, mixtures = np.linalg.eigh(system.inner(fields, fields))
        kept = strengths > least
        fields = (mixtures[:, kept] / np.sqrt(strengths[kept])).T @ fields
    return np.vstack([basis, fields])


def _thinned(points: Array, weights: Array, count: int) -> tuple[Indices, Array]:
    """A midpoint rule: cut the points into boxes of equal weight, and keep each box's middle."""
    if count >= len(points):
        return np.arange(len(points)), weights

    def boxes(members: Indices, parts: int) -> list[Indices]:
        if parts == 1 or len(members) == 1:
            return [members]
        x = points[members]
        members = members[np.argsort(x[:, x.std(axis=0).argmax()], kind="stable")]
        gathered = np.cumsum(weights[members])
        cut = np.searchsorted(gathered, gathered[-1] * (parts // 2) / parts)
        cut = np.clip(cut, 1, len(members) - 1)
        return boxes(members[:cut], parts // 2) + boxes(members[cut:], parts - parts // 2)

    def middle(members: Indices) -> int:
        centre = weights[members] @ points[members] / weights[members].sum()
        return members[np.square(points[members] - centre).sum(axis=1).argmin()]

    found = boxes(np.arange(len(points)), count)
    return np.array([middle(box) for box in found]), np.array([weights[box].sum() for box in found])
