"""Lagrange elements on a mesh, and the matrices and vectors that belong to them.

dolfinx partitions the mesh and numbers the dofs, and basix tabulates the element. Each matrix is a
linear map of its coefficient at quadrature points, so no form is ever compiled.

On several ranks an array of dofs holds this rank's own and its ghosts. A field has the same value
on every rank that shares a dof. A load, and so a matrix, holds the part that this rank's cells
contribute: the whole is the sum over ranks. Only solving and summing need to communicate.
"""

from functools import cached_property

import basix
import basix.ufl
import numpy as np
import scipy.sparse as sp
from dolfinx import fem, la
from mpi4py import MPI

from fempde.arrays import Array, Indices, Mask
from fempde.domain.mesh import Mesh
from fempde.pde.quadrature import SIMPLEX, Quadrature, over_cells, over_facet
from fempde.pde.sparse import Pattern, gather, scatter
from fempde.runtime.ranks import Comm

FINE_POINTS = 100_000
CELLS_AT_ONCE = 20_000  # bounds the memory of tables that have an entry per cell, point and dof


class Integrator:
    """Integrals against the basis functions of a space, by one quadrature."""

    def __init__(self, space: "Space", cells: Indices | slice, rule: Quadrature) -> None:
        self.points, self.weights, self.reference = rule.points, rule.weights, rule.reference
        self._table = space.tabulate(rule.reference)[0]
        self._dofs, self._slots = space.dofs[cells], space.slots[cells]
        self._size, self._entries = space.size, len(space.pattern.columns)

    def evaluate(self, fields: Array) -> Array:
        """The values at the points of fields given by their dofs."""
        values = gather(self._dofs, fields) @ self._table.T
        return values.reshape(*fields.shape[:-1], len(self.points))

    def evaluate_transposed(self, values: Array) -> Array:
        by_cell = values.reshape(*values.shape[:-1], *self.weights.shape)
        return scatter(self._dofs, by_cell @ self._table, self._size)

    def load(self, values: Array) -> Array:
        """Int s phi_i, from s at the points."""
        return self.evaluate_transposed(values * self.weights.ravel())

    def mass(self, values: Array) -> Array:
        """The entries Int f phi_i phi_j, from f at the points."""
        weighted = values.reshape(*values.shape[:-1], *self.weights.shape) * self.weights
        return scatter(self._slots, weighted @ self._products, self._entries)

    def mass_transposed(self, entries: Array) -> Array:
        return (gather(self._slots, entries) @ self._products.T * self.weights).ravel()

    @cached_property
    def _products(self) -> Array:
        return np.einsum("qi,qj->qij", self._table, self._table).reshape(len(self._table), -1)


class Space:
    """Continuous Lagrange elements of one degree, spread over the ranks of `comm`."""

    def __init__(self, mesh: Mesh, degree: int, comm: Comm = MPI.COMM_SELF) -> None:
        self.mesh, self.degree, self.comm = mesh, degree, comm
        partitioned, rows = mesh.to_dolfinx(comm)
        element = basix.ufl.element(
            "Lagrange", SIMPLEX[mesh.dimension], degree, basix.LagrangeVariant.gll_warped
        )
        self.element = element.basix_element
        self.function_space = fem.functionspace(partitioned, element)
        self.index_map = self.function_space.dofmap.index_map
        owned = partitioned.topology.index_map(mesh.dimension).size_local
        self.cells: Indices = np.asarray(rows[:owned])  # of the whole mesh
        self.dofs: Indices = self.function_space.dofmap.list[:owned].astype(np.uint32)
        self.size: int = self.index_map.size_local + self.index_map.num_ghosts
        self.unknowns: int = self.index_map.size_global
        self._local_cell = np.full(len(mesh.cells), -1)
        self._local_cell[self.cells] = np.arange(owned)

    def tabulate(self, reference: Array, derivatives: int = 0) -> Array:
        """Basis functions and their reference derivatives, by (derivative, point, dof)."""
        return self.element.tabulate(derivatives, np.ascontiguousarray(reference))[..., 0]

    @cached_property
    def nodes(self) -> Array:
        """The coordinates of the dofs."""
        x, _ = self.mesh.map(self.element.points, self.cells)
        nodes = np.zeros((self.size, x.shape[-1]))
        nodes[self.dofs] = x
        if self.comm.size == 1:
            return nodes
        # The sides of a periodic seam disagree, so one of the ranks that see a dof speaks for it.
        seen = np.zeros(self.size)
        seen[self.dofs] = 2.0 ** -(self.comm.rank % 48)
        speaks = 2 * seen > self.sum_shared(seen)
        return np.column_stack([self.sum_shared(axis * speaks) for axis in nodes.T])

    @cached_property
    def pattern(self) -> Pattern:
        cells, count = self.dofs.shape
        arrays = np.ones(self.dofs.size, bool), self.dofs.ravel(), count * np.arange(cells + 1)
        incidence = sp.csr_array(arrays, shape=(cells, self.size))
        return Pattern.of((incidence.T @ incidence).tocsr().sorted_indices())

    @cached_property
    def slots(self) -> Indices:
        return self.pattern.slots(self.dofs)

    @cached_property
    def interior(self) -> Integrator:
        """The quadrature of the matrices, at whose points the absorption is given."""
        spare = 2 if self.mesh.dimension == 1 or self.mesh.order > 1 else 0
        return self.integrator(2 * self.degree + spare)

    @cached_property
    def fine(self) -> Integrator:
        """For inputs, which may be far sharper than a coarse mesh: a point release, or an edge."""
        across = (FINE_POINTS / len(self.mesh.cells)) ** (1 / self.mesh.dimension)
        return self.integrator(max(2 * self.degree + 2, min(2 * int(across) - 1, 600)))

    def integrator(self, degree: int) -> Integrator:
        return Integrator(self, slice(None), over_cells(self.mesh, self.cells, degree))

    def facet_integrators(self, facets: Indices) -> list[Integrator]:
        """Integrators over the facets (cell, local number): one for each local number."""
        cells, numbers = self._own_facets(facets)
        groups = (cells[numbers == number] for number in range(self.mesh.dimension + 1))
        return [
            Integrator(self, own, over_facet(self.mesh, self.cells[own], k, 2 * self.degree + 2))
            for k, own in enumerate(groups)
            if len(own)
        ]

    def on_facets(self, facets: Indices) -> Mask:
        """Whether each dof lies on one of the facets (cell, local number)."""
        cells, numbers = self._own_facets(facets)
        closure = np.array(self.element.entity_closure_dofs[self.mesh.dimension - 1])
        marks = np.zeros(self.size)
        marks[self.dofs[cells[:, None], closure[numbers]]] = 1
        return self.sum_shared(marks) > 0

    @cached_property
    def mass(self) -> Array:
        """The entries Int phi_i phi_j."""
        return self.interior.mass(np.ones(len(self.interior.points)))

    def stiffness(self, coefficient: Array | None = None) -> Array:
        """The entries Int a grad phi_i . grad phi_j, from a at the points of `interior`."""
        rule = self.interior
        weights = rule.weights
        if coefficient is not None:
            weights = weights * coefficient.reshape(weights.shape)
        slopes = self.tabulate(rule.reference, 1)[1:]
        products = np.einsum("aqi,bqj->qabij", slopes, slopes).reshape(-1, self.slots.shape[1])
        entries = np.zeros(len(self.pattern.columns))
        for first in range(0, len(self.cells), CELLS_AT_ONCE):
            part = slice(first, first + CELLS_AT_ONCE)
            _, jacobian = self.mesh.map(rule.reference, self.cells[part])
            metric = np.linalg.inv(jacobian.mT @ jacobian) * weights[part, :, None, None]
            by_cell = metric.reshape(len(metric), -1) @ products
            entries += scatter(self.slots[part], by_cell, len(entries))
        return entries

    def evaluation(self, cells: Indices, reference: Array) -> sp.csr_array:
        """The matrix that takes dofs to values at located points. Sum its results over ranks."""
        return self._at_points(cells, self.tabulate(reference)[0])

    def slopes(self, cells: Indices, reference: Array) -> list[sp.csr_array]:
        """Like `evaluation`, and on its pattern, for the derivative along each coordinate."""
        _, jacobian = self.mesh.map_each(cells, reference)
        tables = np.einsum(
            "nag,ani->gni", np.linalg.pinv(jacobian), self.tabulate(reference, 1)[1:]
        )
        return [self._at_points(cells, table) for table in tables]

    def function(self, field: Array, name: str = "u") -> fem.Function:
        function = fem.Function(self.function_space, name=name)
        function.x.array[:] = field
        return function

    def gathered(self, fields: Array) -> tuple["Space", Array]:
        """The same fields, by (field, dof), on a space that every rank holds whole."""
        if self.comm.size == 1:
            return self, fields
        whole = Space(self.mesh, self.degree)
        values = np.empty((len(fields), whole.size))
        for cells, by_cell in self.comm.allgather((self.cells, fields[:, self.dofs])):
            values[:, whole.dofs[whole._local_cell[cells]]] = by_cell
        return whole, values

    def sum_shared(self, parts: Array) -> Array:
        """Each dof's sum over the ranks that hold it."""
        if self.comm.size == 1:
            return parts
        vector = la.vector(self.index_map)
        vector.array[:] = parts
        vector.scatter_reverse(la.InsertMode.add)
        vector.scatter_forward()
        return vector.array.copy()

    def _own_facets(self, facets: Indices) -> tuple[Indices, Indices]:
        cells = self._local_cell[facets[:, 0]]
        return cells[cells >= 0], facets[cells >= 0, 1]

    def _at_points(self, cells: Indices, table: Array) -> sp.csr_array:
        local = self._local_cell[cells]
        own = local >= 0
        starts = np.r_[0, np.cumsum(own)] * table.shape[1]
        arrays = table[own].ravel(), self.dofs[local[own]].ravel().astype(np.int32), starts
        return sp.csr_array(arrays, shape=(len(cells), self.size))
