"""From what a file lists to a checked mesh of simplices, whatever the format."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.limits import check_size
from fempde.domain.listing import Block, Groups, Listing
from fempde.domain.mesh import Mesh
from fempde.domain.periodic import too_coarse
from fempde.domain.seams import classes_of, joined, refined_and_joined, turns_of
from fempde.domain.split import split
from fempde.domain.topology import all_facets, label_sets, number_nodes
from fempde.domain.validate import check_cells, check_contacts, check_nodes
from fempde.errors import InputError

_PIECES = {"quadrilateral": 2, "hexahedron": 6, "prism": 3, "pyramid": 2}
_FLAT = 1e-12  # of the mesh's size: a coordinate that stays below this is zero


def assemble(listing: Listing, source: str, *, keep_axes: bool = False) -> Mesh:
    blocks, notes = [block for block in listing.blocks if len(block.nodes)], []
    if not blocks:
        raise InputError(f"{source}: it holds no cells")
    check_size(sum(len(block.nodes) * _PIECES.get(block.kind, 1) for block in blocks), source)
    check_nodes(listing.points, blocks, source)
    dimension, order = blocks[0].dimension, max(block.order for block in blocks)
    points = listing.points if keep_axes else _without_flat_axes(listing.points, blocks)
    classes = classes_of(len(points), listing.copies)

    blocks = [_without_repeats(block) for block in blocks]
    if kinds := sorted({block.kind for block in blocks} & _PIECES.keys()):
        notes.append(f"Each {' and '.join(kinds)} was cut into simplices.")
    ranks = _ranks(points, classes) if kinds else classes
    parts = [split(block, points, ranks, order, source) for block in blocks]
    vertices, positions = (np.concatenate([part[index] for part in parts]) for index in (0, 1))
    parents = [part[2] for part in parts]

    first, cells = number_nodes(vertices, simplex.node_weights(dimension, order))
    mesh = Mesh(positions.reshape(-1, points.shape[1])[first], cells, dimension, order)
    check_cells(mesh, np.concatenate([b.numbers[own] for b, own in zip(blocks, parents)]), source)
    if listing.copies is not None and len(listing.copies):
        mesh = joined(mesh, classes[vertices])
    coarse = mesh.joined is not None and too_coarse(mesh, turns_of(listing.motions, mesh))
    boundaries, ignored = _boundaries(
        replace(mesh, joined=None) if coarse else mesh, vertices, listing
    )
    regions = _by_name_and_tag(_regions(listing.regions, blocks, parents), listing, dimension)
    mesh = replace(mesh, boundaries=boundaries, regions=regions)
    if coarse:
        mesh = refined_and_joined(mesh, listing.motions, source)
        notes.append("The mesh was refined until it had three cells across each period.")
    return replace(mesh, notes=(*notes, *ignored, *check_contacts(mesh, source)))


def _without_flat_axes(points: Array, blocks: list[Block]) -> Array:
    """Formats store three coordinates. Drop the last ones where they are zero throughout."""
    used = np.zeros(len(points), dtype=bool)
    for block in blocks:
        used[block.nodes] = True
    reach, size = np.abs(points[used]).max(axis=0), np.ptp(points[used], axis=0).max()
    gdim = points.shape[1]
    while gdim > blocks[0].dimension and reach[gdim - 1] <= _FLAT * size:
        gdim -= 1
    return points[:, :gdim]


def _ranks(points: Array, classes: Indices) -> Indices:
    """An order of the points that is the same on both sides of a seam."""
    places = np.round(np.nan_to_num(points) / np.nanmax(np.abs(points)), 9)
    return np.argsort(np.lexsort([*places.T, classes]))


def _without_repeats(block: Block) -> Block:
    """Some formats list a cell once for each group that it is in."""
    kept = np.sort(label_sets(block.corners)[0])
    return replace(block, nodes=block.nodes[kept], numbers=block.numbers[kept])


def _boundaries(
    mesh: Mesh, vertices: Indices, listing: Listing
) -> tuple[dict[str, Indices], list[str]]:
    """Match each group's facets with exterior ones. `vertices` has the file's own numbers."""
    cell, facet = mesh.exterior.T
    exterior = all_facets(vertices)[cell * (mesh.dimension + 1) + facet]
    by_tag, notes = {}, []
    for tag, blocks in sorted(listing.groups.items()):
        found, missed = np.zeros(len(exterior), dtype=bool), 0
        for corners in blocks:
            # Any three corners of a quadrilateral may have become a facet.
            subsets = corners[:, list(combinations(range(corners.shape[1]), mesh.dimension))]
            labels = label_sets(np.vstack([exterior, subsets.reshape(-1, mesh.dimension)]))[1]
            known, listed = labels[: len(exterior)], labels[len(exterior) :]
            found |= np.isin(known, listed)
            missed += int((~np.isin(listed, known).reshape(subsets.shape[:2]).any(axis=1)).sum())
        name = listing.names.get((mesh.dimension - 1, tag))
        called = f"group {name!r}" if name else f"group {tag}"
        why = "inside the domain, on a periodic seam or away from every cell"
        if not found.any():
            notes.append(f"The {called} was ignored: it lies {why}.")
            continue
        if missed:
            notes.append(f"{missed} facet(s) of the {called} were ignored: they lie {why}.")
        by_tag[tag] = mesh.exterior[found]
    return _by_name_and_tag(by_tag, listing, mesh.dimension - 1), notes


def _regions(groups: Groups, blocks: list[Block], parents: list[Indices]) -> dict[int, Indices]:
    """The simplices of each tag. `parents` has, for each block, the cell of each simplex."""
    found: dict[int, list[Indices]] = {tag: [] for tag in sorted(groups)}
    for block, own, start in zip(blocks, parents, np.cumsum([0, *map(len, parents)])):
        corners = block.corners
        alike = [
            (tag, each)
            for tag in groups
            for each in groups[tag]
            if each.shape[1] == corners.shape[1]
        ]
        sets = [corners, *(each for _, each in alike)]
        known, *listed = np.split(label_sets(np.vstack(sets))[1], np.cumsum(list(map(len, sets))))
        for (tag, _), labels in zip(alike, listed):
            found[tag].append(start + np.flatnonzero(np.isin(known, labels)[own]))
    return {
        tag: np.unique(np.concatenate(each)) for tag, each in found.items() if any(map(len, each))
    }


def _by_name_and_tag(
    by_tag: dict[int, Indices], listing: Listing, dimension: int
) -> dict[str, Indices]:
    """Each group under its name, which several tags may share, and under its tag."""
    named: dict[str, Indices] = {}
    for tag, members in by_tag.items():
        if name := listing.names.get((dimension, tag)):
            named[name] = np.unique(np.concatenate([named.get(name, members[:0]), members]), axis=0)
    return named | {str(tag): each for tag, each in by_tag.items() if str(tag) not in named}
