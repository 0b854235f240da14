"""From the whole mesh on every rank to a dolfinx mesh that is shared out among the ranks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Indices
from fempde.domain.geometry import Geometry
from fempde.domain.periodic import too_coarse
from fempde.domain.simplex import KINDS
from fempde.errors import InputError

if TYPE_CHECKING:
    from fempde.runtime.ranks import Comm

_FEWEST_CELLS = 4  # for each rank; graph partitioners can fail on a mesh that is smaller


@dataclass(frozen=True, eq=False)
class Original:
    """A user's dolfinx mesh, and the row in the whole mesh of each cell that this rank owns."""

    mesh: Any
    rows: Indices

    def lives_on(self, comm: Comm) -> bool:
        from mpi4py import MPI

        return comm.Compare(self.mesh.comm) in (MPI.IDENT, MPI.CONGRUENT)


def to_dolfinx(mesh: Geometry, comm: Comm) -> tuple[Any, Indices]:
    import basix.ufl
    import dolfinx
    import ufl

    def element(order: int) -> Any:
        variant, shape = basix.LagrangeVariant.equispaced, mesh.points.shape[1:]
        return basix.ufl.element("P", KINDS[mesh.dimension], order, variant, shape=shape)

    def coordinate_map(order: int) -> Any:
        return dolfinx.fem.coordinate_element(element(order).basix_element)

    def share(rows: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.array_split(rows, comm.size)[comm.rank])

    def create(cells: Indices, order: int) -> Any:
        # Without a partitioner each rank keeps the cells that it brings.
        partitioner = None
        if comm.size > 1 and len(cells) >= _FEWEST_CELLS * comm.size:
            partitioner = dolfinx.mesh.create_cell_partitioner(dolfinx.mesh.GhostMode.none, None)
        cells, points = share(cells).astype(np.int64), share(mesh.points).astype(float)
        return dolfinx.cpp.mesh.create_mesh(
            comm, cells, coordinate_map(order)._cpp_object, points, partitioner, None
        )

    if mesh.joined is None:
        made = create(mesh.cells, mesh.order)
        rows = np.array(made.topology.original_cell_index)
    else:
        # The topology knows only the joined vertices; the geometry keeps both sides of a seam.
        if too_coarse(mesh):  # dolfinx would corrupt its memory
            raise InputError("the periodic mesh is too coarse: it needs three cells a period")
        topology = create(mesh.joined_vertices, 1).topology
        rows = np.array(topology.original_cell_index)
        used, nodes = np.unique(mesh.cells[rows], return_inverse=True)
        geometry = dolfinx.mesh.create_geometry(
            dolfinx.common.IndexMap(comm, len(used)),
            nodes.astype(np.int32),
            coordinate_map(mesh.order),
            mesh.points[used],
            used.astype(np.int64),
        )
        made = dolfinx.cpp.mesh.Mesh_float64(comm, topology, geometry._cpp_object)
    return dolfinx.mesh.Mesh(made, ufl.Mesh(element(mesh.order))), rows
