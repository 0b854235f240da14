"""From what a file lists to a checked mesh of simplices, whatever the format."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain import simplex
from fempde.domain.limits import check_size
from fempde.domain.listing import Block, Listing
from fempde.domain.mesh import Mesh
from fempde.domain.periodic import check_joining
from fempde.domain.split import split
from fempde.domain.topology import all_facets, join_nodes, label_sets, number_nodes
from fempde.domain.validate import check_cells, check_nodes, loose_pieces
from fempde.errors import InputError

_PIECES = {"quadrilateral": 2, "hexahedron": 6, "prism": 3, "pyramid": 2}


def assemble(listing: Listing, source: str, *, keep_axes: bool = False) -> Mesh:
    blocks, notes = [block for block in listing.blocks if len(block.nodes)], []
    if not blocks:
        raise InputError(f"{source}: it holds no cells")
    check_size(sum(len(block.nodes) * _PIECES.get(block.kind, 1) for block in blocks), source)
    check_nodes(listing.points, blocks, source)
    dimension, order = blocks[0].dimension, max(block.order for block in blocks)
    points = listing.points if keep_axes else _without_flat_axes(listing.points, blocks)
    classes = _classes(len(points), listing.copies)

    listed, blocks = blocks, [_without_repeats(block) for block in blocks]
    if kinds := sorted({block.kind for block in blocks} & _PIECES.keys()):
        notes.append(f"Each {' and '.join(kinds)} was cut into simplices.")
    parts = [split(block, points, classes, order, source) for block in blocks]
    vertices, positions = (np.concatenate([part[index] for part in parts]) for index in (0, 1))
    numbers = np.concatenate([block.numbers[part[2]] for block, part in zip(blocks, parts)])

    weights = simplex.node_weights(dimension, order)
    first, cells = number_nodes(vertices, weights)
    periodic = listing.copies is not None and len(listing.copies)
    mesh = Mesh(
        points=positions.reshape(-1, points.shape[1])[first],
        cells=cells,
        dimension=dimension,
        order=order,
        joined=join_nodes(classes[vertices], weights, first, cells) if periodic else None,
    )
    check_cells(mesh, numbers, source)
    if periodic:
        check_joining(
            mesh, source, [turn[: points.shape[1], : points.shape[1]] for turn in listing.turns]
        )
    boundaries, ignored = _boundaries(mesh, vertices, listing)
    regions = _by_name_and_tag(_regions(listing, listed, numbers), listing, dimension)
    notes += [*ignored, *loose_pieces(mesh)]
    return replace(mesh, boundaries=boundaries, regions=regions, notes=tuple(notes))


def _without_flat_axes(points: Array, blocks: list[Block]) -> Array:
    """Formats store three coordinates. Drop the last ones where they are zero throughout."""
    used = np.zeros(len(points), dtype=bool)
    for block in blocks:
        used[block.nodes] = True
    reach, size = np.abs(points[used]).max(axis=0), np.ptp(points[used], axis=0).max()
    gdim = points.shape[1]
    while gdim > blocks[0].dimension and reach[gdim - 1] <= 1e-12 * size:
        gdim -= 1
    return points[:, :gdim]


def _classes(count: int, copies: Indices | None) -> Indices:
    """One number for all the copies of a point, a corner's copies of copies included."""
    if copies is None or len(copies) == 0:
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(copies)), tuple(copies.T)), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1]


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


def _regions(listing: Listing, blocks: list[Block], numbers: Indices) -> dict[int, Indices]:
    """The simplices of each tag. `numbers` has the file's number for the cell of each simplex."""
    listed = np.concatenate([block.numbers for block in blocks])
    sets = [label_sets(block.corners) for block in blocks]
    kept = np.concatenate([b.numbers[first[labels]] for b, (first, labels) in zip(blocks, sets)])
    found = {
        tag: np.flatnonzero(np.isin(numbers, kept[np.isin(listed, np.concatenate(parts))]))
        for tag, parts in sorted(listing.regions.items())
        if parts
    }
    return {tag: cells for tag, cells in found.items() if len(cells)}


def _by_name_and_tag(
    by_tag: dict[int, Indices], listing: Listing, dimension: int
) -> dict[str, Indices]:
    """Each group under its name, which several tags may share, and under its tag."""
    named: dict[str, Indices] = {}
    for tag, members in by_tag.items():
        if name := listing.names.get((dimension, tag)):
            named[name] = np.unique(np.concatenate([named.get(name, members[:0]), members]), axis=0)
    return named | {str(tag): each for tag, each in by_tag.items() if str(tag) not in named}
