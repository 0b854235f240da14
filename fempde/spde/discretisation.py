"""The matrices of the stochastic heat equation on a space, and measurements as their rows.

Dofs on a boundary where X is zero stay in every vector, as zeros that nothing couples to.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sksparse import cholmod

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.pde.quadrature import over_cells
from fempde.pde.solvers import Solve, Solver, make_solver
from fempde.pde.space import Integrator, Space
from fempde.spde.equation import HeatEquation
from fempde.spde.probes import Probes

NEGLIGIBLE = 1e-12  # relative size of the entries that are dropped from exponential tails


@dataclass(frozen=True, eq=False)
class Readout:
    """X_k, then <X, Lap K_k>, as rows that multiply the dofs.

    `error` is the mesh's worst relative error in ||K||^2 and ||grad K||^2.
    """

    rows: sp.csr_array
    error: float


@dataclass(frozen=True, eq=False)
class Discretisation:
    """M dU = (-A U + M f(U)) dt + sigma L dB, with L L^T = M. A holds the diffusivity."""

    equation: HeatEquation
    space: Space
    lumped: bool = False

    def __post_init__(self) -> None:
        if self.lumped and self.space.degree > 1:
            raise InputError(f"a lumped mass needs degree 1, not {self.space.degree}.")
        if self.fixed.all():
            raise InputError("every node of the mesh is on its boundary: use more cells.")

    @cached_property
    def free(self) -> NDArray[np.bool_]:
        return ~self.fixed

    @cached_property
    def fixed(self) -> NDArray[Any]:
        if self.equation.boundary == "no-flux":
            return np.zeros(self.space.size, dtype=bool)
        return self.space.on_facets(self.space.mesh.exterior)

    @cached_property
    def mass(self) -> sp.csr_array:
        pattern, entries = self.space.pattern, self.space.mass
        if self.lumped:
            sums = np.bincount(pattern.rows, entries)
            entries = np.where(pattern.rows == pattern.columns, sums[pattern.rows], 0)
        return pattern.matrix(
            np.where(self._coupled | (pattern.rows == pattern.columns), entries, 0)
        )

    @cached_property
    def stiffness(self) -> sp.csr_array:
        return self._stiffness(self.equation.diffusivity_at(self.space.interior.points))

    @cached_property
    def initial(self) -> Array:
        return np.where(self.fixed, 0, self.equation.initial_at(self.space.nodes))

    @cached_property
    def noise(self) -> sp.csr_array:
        """L, with as few columns as a sparse factor allows, since each costs a random number."""
        if self.lumped:
            factor = sp.diags_array(np.sqrt(self.mass.diagonal()))
        elif self.space.mesh.dimension == 1:
            cholesky = cholmod.cho_factor(self.mass.tocsc(), lower=True)
            factor = sp.csr_array(cholesky.get_factor("LL"))[np.argsort(cholesky.perm)]
        else:
            factor = self._cellwise_factor()
        return sp.csr_array(sp.diags_array(1.0 * self.free) @ factor)

    def factorise(self, weight: float) -> Solve:
        """Solves with M + weight A."""
        return self._solver.factorise(self.mass.data + weight * self.stiffness.data)

    def readout(self, probes: Probes) -> Readout:
        """q_i = <phi_i, K_k>, and -A_1 M^-1 q, with which X_k obeys its equation on any mesh."""
        space, mesh, solve = self.space, self.space.mesh, self.factorise(0)
        laplacian = self._stiffness(None)
        corners = mesh.points[mesh.cells[space.cells]]
        middles = corners.mean(axis=1)
        margin = np.linalg.norm(corners - middles[:, None], axis=2).max()
        gradient = probes.kernel.law.moment(1) / probes.delta**2
        degree = 2 * space.degree + (8, 6, 3)[mesh.dimension - 1]
        values, laplacians, error = [], [], 0.0
        for index, cells in enumerate(probes.near(middles, margin)):
            rule = Integrator(space, cells, over_cells(mesh, space.cells[cells], degree))
            load = rule.load(probes.values(index, rule.points, rule.weights.ravel())) * self.free
            projection = solve(load[None])[0]
            second = -(laplacian @ projection)
            error = max(error, abs(load @ projection - 1), abs(second @ projection / gradient + 1))
            second[np.abs(second) < NEGLIGIBLE * np.abs(second).max()] = 0
            values.append(sp.csr_array(load[None]))
            laplacians.append(sp.csr_array(second[None]))
        return Readout(sp.vstack(values + laplacians, format="csr"), float(error))

    @cached_property
    def _solver(self) -> Solver:
        return make_solver(self.space, self.fixed)

    @cached_property
    def _coupled(self) -> NDArray[np.bool_]:
        return self.free[self.space.pattern.rows] & self.free[self.space.pattern.columns]

    def _stiffness(self, coefficient: Array | None) -> sp.csr_array:
        return self.space.pattern.matrix(self.space.stiffness(coefficient) * self._coupled)

    def _cellwise_factor(self) -> sp.csr_array:
        """Each cell's mass is a multiple of its diagonal plus a remainder of lower rank.

        The diagonals merge into one column a dof. With degree 1, one column a cell is left.
        """
        space, rule = self.space, self.space.interior
        table = space.tabulate(rule.reference)[0]
        straight = space.mesh.order == 1  # then all cells' matrices are multiples of the first's
        weights = rule.weights[:1] if straight else rule.weights
        volumes = rule.weights.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        local = np.einsum("cq,qi,qj->cij", weights, table, table)
        roots = np.sqrt(np.einsum("cii->ci", local))
        levels, vectors = np.linalg.eigh(local / roots[:, None] / roots[:, :, None])
        excess = levels - levels[:, :1]
        kept = excess.max(axis=0) > NEGLIGIBLE
        columns = (roots[:, :, None] * vectors * np.sqrt(excess)[:, None])[:, :, kept]
        columns = columns * np.sqrt(volumes)[:, None]
        numbers = np.arange(len(columns) * kept.sum()).reshape(len(columns), 1, -1)
        places = [each.ravel() for each in np.broadcast_arrays(space.dofs[:, :, None], numbers)]
        remainder = sp.csr_array((columns.ravel(), places), shape=(space.size, numbers.size))
        diagonal = np.bincount(space.dofs.ravel(), (volumes * levels[:, :1] * roots**2).ravel())
        return sp.hstack([sp.diags_array(np.sqrt(diagonal)), remainder], format="csr")
