"""From the whole mesh on every rank to a dolfinx mesh that is shared out among the ranks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.geometry import Geometry
from fempde.domain.periodic import too_coarse
from fempde.domain.simplex import KINDS
from fempde.errors import InputError

if TYPE_CHECKING:
    from fempde.runtime.ranks import Comm


@dataclass(frozen=True, eq=False)
class Original:
    """A user's dolfinx mesh, and the row in the whole mesh of each cell that this rank owns."""

    mesh: Any
    rows: Indices

    def lives_on(self, comm: "Comm") -> bool:
        from mpi4py import MPI

        return comm.Compare(self.mesh.comm) in (MPI.IDENT, MPI.CONGRUENT)


def to_dolfinx(mesh: Geometry, comm: "Comm") -> tuple[Any, Indices]:
    import basix.ufl
    import dolfinx
    import ufl

    def element(order: int) -> Any:
        variant, shape = basix.LagrangeVariant.equispaced, mesh.points.shape[1:]
        return basix.ufl.element("P", KINDS[mesh.dimension], order, variant, shape=shape)

    def coordinate_map(order: int) -> Any:
        return dolfinx.fem.coordinate_element(element(order).basix_element)

    def create(cells: Indices, order: int) -> Any:
        points = np.ascontiguousarray(mesh.points[: None if comm.rank == 0 else 0], dtype=float)
        cells = np.ascontiguousarray(cells, dtype=np.int64)
        # Without a partitioner each rank keeps the cells that it brings.
        return dolfinx.cpp.mesh.create_mesh(
            comm, cells, coordinate_map(order)._cpp_object, points, None, None
        )

    mine: Indices = np.arange(len(mesh.cells))
    start = 0
    if comm.size > 1:
        parts = bisect(mesh.points[mesh.vertices].mean(axis=1), mine, comm.size)
        mine, start = parts[comm.rank], sum(len(part) for part in parts[: comm.rank])

    if mesh.joined is None:
        made = create(mesh.cells[mine], mesh.order)
        rows = mine[np.asarray(made.topology.original_cell_index) - start]
    else:
        # The topology knows only the joined vertices; the geometry keeps both sides of a seam.
        if too_coarse(mesh):  # dolfinx would corrupt its memory
            raise InputError("the periodic mesh is too coarse: it needs three cells a period")
        topology = create(mesh.joined_vertices[mine], 1).topology
        rows = mine[np.asarray(topology.original_cell_index) - start]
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


def bisect(centres: Array, cells: Indices, parts: int) -> list[Indices]:
    """Equal shares of the cells, by cuts across the longest side.

    Unlike a graph partitioner, this needs no messages and copes with more parts than cells.
    """
    if parts == 1 or len(cells) == 0:
        return [cells] * parts
    along = centres[cells, np.ptp(centres[cells], axis=0).argmax()]
    cells, half = cells[np.argsort(along, kind="stable")], parts // 2
    cut = -(-len(cells) * half // parts)
    return bisect(centres, cells[:cut], half) + bisect(centres, cells[cut:], parts - half)
