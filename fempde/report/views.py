"""Flat pictures of a mesh: a plane as it is, a surface from two sides, a solid in slices."""

from dataclasses import dataclass, field, replace

import numpy as np

from fempde.arrays import Array, Indices
from fempde.domain.mesh import Mesh
from fempde.report.digits import shown
from fempde.report.layout import Pieces, lattice, subdivide

_ENOUGH = {1: 400, 2: 2500, 3: 12_000}  # simplices, for a smooth picture
_SLICES = (0.2, 0.4, 0.6, 0.8)  # of the way through
_GAP = 0.3  # between slices, as a share of their size


@dataclass(frozen=True, eq=False)
class View:
    """Pieces in the order of painting, with `flat` the place of each point in the picture."""

    pieces: Pieces
    flat: Array
    axes: tuple[str, str] | None = None  # None: an oblique view, which has a compass instead
    light: Array | None = None  # on each point, from 0 to 1
    captions: list[tuple[float, float, str]] = field(default_factory=list)
    ticks: tuple[dict[float, str], ...] = ()


def view(mesh: Mesh, detail: int) -> View:
    """`detail` is the degree of what is to be shown."""
    wanted = int((_ENOUGH[mesh.dimension] / len(mesh.cells)) ** (1 / mesh.dimension))
    parts = int(np.clip(wanted, 1, 4 * detail))
    if mesh.dimension == 3:
        return _slices(mesh, parts)
    pieces = subdivide(mesh, parts)
    if pieces.points.shape[1] < 3:
        return View(pieces, pieces.points, ("x", "y"))
    flat, order, light = oblique(pieces.points, pieces.simplices)
    doubled = _together([pieces] * (len(flat) // len(pieces.points)))
    return View(replace(doubled, simplices=doubled.simplices[order]), flat, light=light)


def camera(behind: bool = False) -> Array:
    """The directions right, up and towards the eye, as columns. z points up."""
    eye = np.array([0.72, 0.46, 0.52]) * (-1 if behind else 1)
    right = np.cross([0, 0, 1], eye)
    frame = np.column_stack([right, np.cross(eye, right), eye])
    return frame / np.linalg.norm(frame, axis=0)


def oblique(points: Array, simplices: Indices) -> tuple[Array, Indices, Array | None]:
    """A curve from one side, or triangles from two opposite sides, next to each other.

    Gives the flat points of every view, the simplices' order from far to near, and the light.
    """
    centred = points - (points.min(axis=0) + points.max(axis=0)) / 2
    seen = centred @ camera()
    depth = seen[simplices, 2].mean(axis=1)
    if simplices.shape[1] == 2:
        return seen[:, :2], np.argsort(depth), None
    behind = (centred @ camera(behind=True))[:, :2]
    behind[:, 0] += seen[:, 0].max() - behind[:, 0].min() + 0.06 * np.ptp(seen[:, 0])
    corners = seen[simplices]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    facing = np.abs(normals[:, 2]) / np.linalg.norm(normals, axis=1)
    counts = np.bincount(simplices.ravel(), minlength=len(points))
    light = np.bincount(simplices.ravel(), facing.repeat(3), len(points)) / counts.clip(1)
    return np.vstack([seen[:, :2], behind]), np.argsort(np.r_[depth, -depth]), np.tile(light, 2)


def _slices(mesh: Mesh, parts: int) -> View:
    """Four cuts across the shortest side, or across z if that is about as short."""
    low, size = mesh.bounds[:, 0], np.diff(mesh.bounds)[:, 0]
    across = int(np.argmin(size * [1.2, 1.2, 1]))
    along = [axis for axis in range(3) if axis != across]
    step = size[along] * (1 + _GAP)
    heights = mesh.points[:, across][mesh.cells]
    lowest, highest = heights.min(axis=1), heights.max(axis=1)
    cuts, flats, captions = [], [], []
    for tile, share in enumerate(_SLICES):
        level = low[across] + share * size[across]
        if not ((lowest <= level) & (level < highest)).any():  # between two separate bodies
            level = min(heights.mean(axis=1), key=lambda middle: abs(middle - level))
        margin = (highest - lowest) * (mesh.order > 1) / 4  # a curved cell bulges past its nodes
        near = np.flatnonzero((lowest - margin <= level) & (level <= highest + margin))
        cuts.append(_cut(mesh, near, parts, across, level))
        shift = step * [tile % 2, 1 - tile // 2]
        flats.append(cuts[-1].points[:, along] - low[along] + shift)
        x, y = shift + size[along] * [0.5, 1]
        captions.append((x, y, f"{'xyz'[across]} = {shown(level)}"))
    ticks = tuple(
        {
            tile * stride + share * size[axis]: shown(low[axis] + share * size[axis])
            for tile in (0, 1)
            for share in (0, 1)
        }
        for axis, stride in zip(along, step)
    )
    names = "xyz"[along[0]], "xyz"[along[1]]
    return View(_together(cuts), np.vstack(flats), names, captions=captions, ticks=ticks)


# With a tetrahedron's corners in order of height, the edges that a plane crosses, three to a
# triangle, by the number of corners below the plane.
_CROSSED = {
    1: [(0, 1), (0, 2), (0, 3)],
    2: [(0, 2), (0, 3), (1, 3), (0, 2), (1, 3), (1, 2)],
    3: [(0, 3), (1, 3), (2, 3)],
}


def _cut(mesh: Mesh, cells: Indices, parts: int, axis: int, level: float) -> Pieces:
    weights, simplices = lattice(3, parts)
    nodes = weights[:, 1:] / parts
    heights = (mesh.map(nodes, cells)[0][..., axis] - level)[:, simplices]
    below = (heights <= 0).sum(axis=2)
    owners, references = [], []
    for count, edges in _CROSSED.items():
        cell, piece = np.nonzero(below == count)
        order = np.argsort(heights[cell, piece], axis=1)[:, np.ravel(edges)]
        ends = nodes[np.take_along_axis(simplices[piece], order, axis=1)].reshape(-1, 2, 3)
        under, over = np.take_along_axis(heights[cell, piece], order, axis=1).reshape(-1, 2).T
        references.append(
            ends[:, 0] + (under / (under - over))[:, None] * np.diff(ends, axis=1)[:, 0]
        )
        owners.append(cells[cell].repeat(len(edges)))
    owner, reference = np.concatenate(owners), np.vstack(references)
    points = mesh.map_each(owner, reference)[0]
    return Pieces(points, np.arange(len(points)).reshape(-1, 3), owner, reference)


def _together(each: list[Pieces]) -> Pieces:
    starts = np.cumsum([0, *(len(pieces.points) for pieces in each)])
    return Pieces(
        np.vstack([pieces.points for pieces in each]),
        np.vstack([pieces.simplices + start for pieces, start in zip(each, starts)]),
        np.concatenate([pieces.cells for pieces in each]),
        np.vstack([pieces.reference for pieces in each]),
    )
