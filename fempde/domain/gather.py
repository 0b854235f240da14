"""From a user's dolfinx mesh, which may be distributed, to the whole mesh on every rank."""

from dataclasses import replace
from typing import Any

import basix
import dolfinx
import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.assemble import assemble
from fempde.domain.distribute import Original
from fempde.domain.limits import check_size
from fempde.domain.listing import Block, Listing, groups_by_tag
from fempde.domain.mesh import Mesh
from fempde.domain.simplex import KINDS
from fempde.errors import InputError

_SOURCE = "the dolfinx mesh"


def gather(mesh: Any, facet_tags: Any, cell_tags: Any) -> Mesh:
    if not isinstance(mesh, dolfinx.mesh.Mesh):
        raise InputError(
            f"a dolfinx mesh is needed, not {type(mesh).__name__}: Domain.read takes a mesh file, "
            "Domain.shape a name, and Domain.box the ends of a box"
        )
    topology, geometry, dimension = mesh.topology, mesh.geometry, mesh.topology.dim
    if len(geometry.cmaps) > 1:
        raise InputError(f"{_SOURCE}: it mixes kinds of cell; read it from its file instead")
    cell_map, kind = topology.index_map(dimension), topology.cell_name()
    check_size(cell_map.size_global, _SOURCE)

    def whole(part: np.ndarray) -> np.ndarray:
        return np.concatenate(mesh.comm.allgather(part))

    node_map = geometry.index_map()
    numbers = node_map.local_to_global(np.arange(len(geometry.x), dtype=np.int32))
    local_nodes = numbers[geometry.dofmaps[0]]
    points = whole(geometry.x[: node_map.size_local, : geometry.dim]).astype(float)
    nodes = whole(local_nodes[: cell_map.size_local])
    order, variant = geometry.cmaps[0].degree, basix.LagrangeVariant(geometry.cmaps[0].variant)
    element = basix.create_element(basix.ElementFamily.P, basix.CellType[kind], order, variant)
    block = Block(kind, order, nodes, element.points[: nodes.shape[1]], np.arange(len(nodes)))

    vertices = topology.connectivity(dimension, 0).array
    vertices = vertices[: cell_map.size_local * block.corners.shape[1]]
    vertices = whole(topology.index_map(0).local_to_global(vertices))
    merged, copies = _shared_vertices(points, block.corners.ravel(), vertices)
    block, local_nodes = replace(block, nodes=merged[nodes]), merged[local_nodes]

    groups, regions = {}, {}
    if facet_tags is not None:
        _check_tags(facet_tags, "facet_tags", topology, dimension - 1)
        topology.create_connectivity(dimension, dimension - 1)
        facets = topology.connectivity(dimension, dimension - 1).array
        sides = np.array(basix.topology(basix.CellType[kind])[dimension - 1])
        places = np.zeros(facets.max(initial=-1) + 1, dtype=int)
        places[facets] = np.arange(len(facets))
        cell, side = np.divmod(places[facet_tags.indices], len(sides))
        corners = local_nodes[cell[:, None], sides[side]]
        groups = groups_by_tag([(whole(corners), whole(facet_tags.values))])
    if cell_tags is not None:
        _check_tags(cell_tags, "cell_tags", topology, dimension)
        corners = replace(block, nodes=local_nodes[cell_tags.indices]).corners
        regions = groups_by_tag([(whole(corners), whole(cell_tags.values))])

    listing = Listing(points, [block], groups, regions, copies=copies)
    made = assemble(listing, _SOURCE, keep_axes=True)
    if kind not in KINDS or geometry.x.dtype != np.float64:
        return made
    return replace(made, original=Original(mesh, np.arange(*cell_map.local_range)))


def _check_tags(tags: Any, name: str, topology: Any, dimension: int) -> None:
    if not isinstance(tags, dolfinx.mesh.MeshTags) or tags.dim != dimension:
        raise InputError(f"{name} must be dolfinx MeshTags of dimension {dimension}")
    if getattr(tags.topology, "_cpp_object", tags.topology) is not topology._cpp_object:
        raise InputError(f"{name} belong to another mesh")


def _shared_vertices(points: Array, corners: Indices, vertices: Indices) -> tuple[Indices, Indices]:
    """Sort out the points that have the same vertex in the topology.

    Those in one place are merged, by the numbering that comes first. Those in different places
    are periodic copies, and come second, as pairs.
    """
    corners, first = np.unique(corners, return_index=True)
    vertices, merged = vertices[first], np.arange(len(points))
    _, first, labels = np.unique(vertices, return_index=True, return_inverse=True)
    masters = corners[first[labels]]
    shifts = np.rint((points[corners] - points[masters]) * (1e9 / np.ptp(points, axis=0).max()))
    keys = np.column_stack([vertices, shifts + 0.0])
    _, first, labels = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    merged[corners] = corners[first[labels]]
    return merged, merged[np.column_stack([corners, masters])[shifts.any(axis=1)]]
