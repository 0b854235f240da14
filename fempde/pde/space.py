"""Lagrange elements on a mesh, and the matrices and vectors that belong to them.

dolfinx partitions the mesh, numbers the dofs and assembles the terms of `forms`.

On several ranks an array of dofs holds this rank's own and its ghosts. A field has the same value
on every rank that shares a dof. A load, and so a matrix, holds the part that this rank's cells
contribute: the whole is the sum over ranks. Only solving and summing need to communicate.
"""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import basix
import basix.ufl
import numpy as np
import scipy.sparse as sp
from dolfinx import fem, la
from mpi4py import MPI
from numpy.typing import ArrayLike
from petsc4py import PETSc

from fempde.arrays import Array, Indices, Mask
from fempde.domain.mesh import Mesh
from fempde.pde.assembly import Assembler
from fempde.pde.forms import TERMS
from fempde.pde.quadrature import SIMPLEX, Quadrature, over_cells, over_facet
from fempde.pde.sparse import Pattern, gather, scatter
from fempde.runtime.ranks import Comm

FINE_POINTS, FINE_FACET_POINTS = 100_000, 20_000
HIGHEST_DEGREE = 600  # of a quadrature


class Integrator:
    """Integrals against the basis functions of a space, by one quadrature."""

    def __init__(self, space: Space, cells: Indices | slice, rule: Quadrature) -> None:
        self.points, self.weights, self.reference = rule.points, rule.weights, rule.reference
        self.cells, self._table = cells, space.tabulate(rule.reference)[0]
        self._dofs, self._slots = space.dofs[cells], space.slots[cells]
        self._size, self._entries = space.size, len(space.pattern.columns)

    def weighted(self, density: Array) -> Integrator:
        """The same rule, with this factor at its points in every integral."""
        rule = copy.copy(self)
        rule.weights = self.weights * density.reshape(self.weights.shape)
        return rule

    def evaluate(self, fields: Array) -> Array:
        """The values at the points of fields given by their dofs."""
        values = gather(self._dofs, fields) @ self._table.T
        return values.reshape(*fields.shape[:-1], len(self.points))

    def evaluate_at(self, fields: Array, points: Indices) -> Array:
        """The same at a few of the points, by (field, point)."""
        cells, nodes = np.divmod(points, len(self._table))
        return np.vecdot(fields[:, self._dofs[cells]], self._table[nodes])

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


class Facets:
    """One rule over some facets, made of an `Integrator` for each local facet number."""

    def __init__(self, rules: list[Integrator]) -> None:
        self.rules, self.points = rules, np.vstack([rule.points for rule in rules])
        self.weights = np.concatenate([rule.weights.ravel() for rule in rules])

    def split(self, values: Array) -> Iterator[tuple[Integrator, Array]]:
        ends = np.cumsum([len(rule.points) for rule in self.rules])[:-1]
        return zip(self.rules, np.split(values, ends, axis=-1))

    def load(self, values: Array) -> Array:
        """Int s phi_i, from s at the points."""
        return np.sum([rule.load(share) for rule, share in self.split(values)], axis=0)


class Space:
    """Continuous Lagrange elements of one degree, spread over the ranks of `comm`."""

    def __init__(
        self,
        mesh: Mesh,
        degree: int,
        comm: Comm = MPI.COMM_SELF,
        partition: tuple[Any, Indices] | None = None,
    ) -> None:
        """`partition` is `mesh.to_dolfinx(comm)`, if that is at hand."""
        self.mesh, self.degree, self.comm = mesh, degree, comm
        partitioned, rows = partition or mesh.to_dolfinx(comm)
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
        self._facet_degree = 2 * degree + 2
        self._cell_degree = 2 * degree + (2 if mesh.dimension == 1 or mesh.order > 1 else 0)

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
        seen = np.zeros(self.size, bool)
        seen[self.dofs] = True
        speaks = highest_of(seen, self.comm.rank, self.comm.size, self.sum_shared)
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
        return self.integrator(self._cell_degree)

    @cached_property
    def fine(self) -> Integrator:
        """For inputs, which may be far sharper than a coarse mesh: a point release, or an edge."""
        return self.integrator(self._fine(FINE_POINTS / len(self.mesh.cells), self.mesh.dimension))

    def integrator(self, degree: int) -> Integrator:
        return Integrator(self, slice(None), over_cells(self.mesh, self.cells, degree))

    def facet_rule(self, facets: Indices, degree: int = 0) -> Facets:
        """The quadrature over this rank's share of the facets (cell, local number)."""
        cells, numbers = self._own_facets(facets)
        degree = degree or self._facet_degree
        groups = (cells[numbers == number] for number in range(self.mesh.dimension + 1))
        return Facets(
            [
                Integrator(self, own, over_facet(self.mesh, self.cells[own], k, degree))
                for k, own in enumerate(groups)
            ]
        )

    def fine_facet_rule(self, facets: Indices) -> Facets:
        """As `fine`, over facets."""
        each = FINE_FACET_POINTS / max(len(facets), 1)
        return self.facet_rule(facets, self._fine(each, max(self.mesh.dimension - 1, 1)))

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
        return self.assemble("mass", 1.0)

    def stiffness(self, coefficient: Array | None = None) -> Array:
        """The entries Int a grad phi_i . grad phi_j, from a at the points of `interior`."""
        return self.assemble("diffusion", 1.0 if coefficient is None else coefficient)

    def assemble(
        self, term: str, coefficient: Array | float, constant: ArrayLike | None = None
    ) -> Array:
        """The entries of a term over the cells, from its coefficient at the points of `interior`.

        Left out, its constant is 1 or the identity.
        """
        if constant is None:
            constant = np.eye(self.mesh.points.shape[1]) if TERMS[term].rank else 1.0
        shape = self.interior.weights.shape
        values = np.broadcast_to(coefficient, math.prod(shape)).reshape(shape)
        return self._assembler.over_cells(term, values, constant)

    def assemble_on(self, term: str, coefficient: Array, facets: Facets) -> Array:
        """The entries of a term over facets, from its coefficient at their points."""
        entries = np.zeros(len(self.pattern.columns))
        for number, (rule, values) in enumerate(facets.split(coefficient)):
            rows = np.insert(np.arange(len(self.cells))[rule.cells, None], 1, number, axis=1)
            by_facet = values.reshape(rule.weights.shape)
            entries += self._assembler.over_facets(term, by_facet, 1.0, rows, rule.reference)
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

    def petsc_matrix(self, entries: Array) -> PETSc.Mat:
        """The whole matrix, in dolfinx's global numbering of the dofs."""
        numbers = self.index_map.local_to_global(np.arange(self.size, dtype=np.int32))
        rows, columns = numbers[[self.pattern.rows, self.pattern.columns]].astype(PETSc.IntType)
        matrix = PETSc.Mat().create(self.comm)
        matrix.setSizes(((self.index_map.size_local, self.unknowns),) * 2)
        matrix.setType("aij")
        matrix.setPreallocationCOO(rows, columns)
        matrix.setValuesCOO(entries)
        return matrix

    def gathered(self, fields: Array) -> tuple[Space, Array]:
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

    @cached_property
    def _assembler(self) -> Assembler:
        return Assembler(self.function_space, self.pattern, self._cell_degree, self._facet_degree)

    def _fine(self, points: float, dimension: int) -> int:
        """The degree of a rule that has about this many points."""
        return max(self._facet_degree, min(2 * int(points ** (1 / dimension)) - 1, HIGHEST_DEGREE))

    def _own_facets(self, facets: Indices) -> tuple[Indices, Indices]:
        cells = self._local_cell[facets[:, 0]]
        return cells[cells >= 0], facets[cells >= 0, 1]

    def _at_points(self, cells: Indices, table: Array) -> sp.csr_array:
        local = self._local_cell[cells]
        own = local >= 0
        starts = np.r_[0, np.cumsum(own)] * table.shape[1]
        arrays = table[own].ravel(), self.dofs[local[own]].ravel().astype(np.int32), starts
        return sp.csr_array(arrays, shape=(len(cells), self.size))


def highest_of(seen: Mask, rank: int, ranks: int, summed: Callable[[Array], Array]) -> Mask:
    """Whether this is the highest of the ranks that see each dof, settled one bit at a time."""
    for bit in reversed(range((ranks - 1).bit_length())):
        has = bool(rank >> bit & 1)
        seen = seen & (has | (summed(1.0 * (seen & has)) == 0))
    return seen
