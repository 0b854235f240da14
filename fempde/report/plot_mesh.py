"""A picture of a mesh and its named boundaries."""

from itertools import chain, combinations, repeat
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fempde.arrays import Array, Indices
from fempde.domain.mesh import Mesh
from fempde.domain.simplex import facet_vertices
from fempde.domain.topology import facing, label_sets
from fempde.report import canvas
from fempde.report.plot_fields import compasses, stage
from fempde.report.views import camera, oblique

_FRAME = {"size": (6.4, 5.2), "box": (0.12, 0.12, 0.84, 0.72)}
_PLAIN = "#eef2f6"


def cells(ax: Axes | None, mesh: Mesh) -> Figure:
    named = mesh.distinct_boundaries
    # Small boundaries go on top of large ones that include them.
    colours = chain(canvas.COLOURS, repeat(canvas.INK))
    coloured = sorted(zip(named.values(), colours), key=lambda each: -len(each[0]))
    draw = _in_space if mesh.dimension > 1 and mesh.points.shape[1] == 3 else _in_plane
    ax = draw(ax, mesh, coloured)
    if named:
        patches = [Patch(color=colour) for colour in canvas.COLOURS[: len(named)]]
        labels = [canvas.clipped(name, 24) for name in named][: len(patches)]
        if len(named) > len(patches):
            patches.append(Patch(color=canvas.INK))
            labels.append(f"{len(named) - len(labels)} more")
        canvas.legend(ax, patches, labels, columns=3 if max(map(len, labels)) > 12 else 6)
    return canvas.finish(ax)


def _trace(mesh: Mesh, owners: Indices, corners: Indices) -> Array:
    """Points along the path through each owner's local `corners`, following curved edges."""
    steps = 1 if mesh.order == 1 else 6
    stops = np.vstack([np.zeros(mesh.dimension), np.eye(mesh.dimension)])[corners]
    legs = np.linspace(stops[:, :-1], stops[:, 1:], steps, endpoint=False, axis=2)
    path = np.hstack([legs.reshape(len(owners), -1, mesh.dimension), stops[:, -1:]])
    points = mesh.map_each(owners.repeat(path.shape[1]), path.reshape(-1, mesh.dimension))[0]
    return points.reshape(*path.shape[:2], -1)


def _facets(mesh: Mesh, facets: Indices, closed: bool = False) -> Array:
    corners = facet_vertices(mesh.dimension)[facets[:, 1]]
    again = closed or mesh.dimension == 1
    return _trace(mesh, facets[:, 0], np.hstack([corners, corners[:, :1]]) if again else corners)


def _in_plane(ax: Axes | None, mesh: Mesh, coloured: list[tuple[Indices, str]]) -> Axes:
    gdim = mesh.points.shape[1]

    def flat(points: Array) -> Array:
        return points @ camera()[:, :2] if gdim == 3 else points @ np.eye(gdim, 2)

    def stroke(paths: Array) -> Array:  # as one line with breaks, which is quick to draw
        return (
            np.pad(flat(paths), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2).T
        )

    names = None if gdim == 3 else ("x", "y" if gdim == 2 else "")
    frame: Any = {"size": (6.4, 1.9), "box": (0.06, 0.26, 0.88, 0.3)} if gdim == 1 else _FRAME
    ax = stage(ax, flat(mesh.points), names, **frame)
    if gdim == 3:
        compasses(ax, 1)
    pairs = np.array(list(combinations(range(mesh.dimension + 1), 2)))
    owners, edge = np.divmod(label_sets(mesh.vertices[:, pairs].reshape(-1, 2))[0], len(pairs))
    width = float(np.clip(25 / np.sqrt(len(mesh.cells)), 0.1, 0.8))
    ax.plot(*stroke(_trace(mesh, owners, pairs[edge])), color=canvas.GREY, lw=width)
    if mesh.dimension == 1:
        ax.plot(*flat(mesh.points[np.unique(mesh.vertices)]).T, ".", ms=3, color=canvas.INK)
    if gdim == 1:
        ax.set(aspect="auto", yticks=[])
        ax.spines["left"].set_visible(False)
    for facets, colour in coloured:
        style = "o" if mesh.dimension == 1 else "-"
        ax.plot(*stroke(_facets(mesh, facets)), style, color=colour, lw=2.2)
    return ax


def _in_space(ax: Axes | None, mesh: Mesh, coloured: list[tuple[Indices, str]]) -> Axes:
    """The faces of a solid, or a surface with its edges, from two opposite sides."""
    if mesh.dimension == 3:
        skin = np.argwhere(facing(mesh.vertices).reshape(-1, 4) < 0)  # with periodic seams
        painted = np.tile(to_rgb(_PLAIN), (len(mesh.cells), 4, 1))
        for facets, colour in coloured:
            painted[facets[:, 0], facets[:, 1]] = 0.25 + 0.75 * np.array(to_rgb(colour))
        outlines, tints = _facets(mesh, skin, closed=True), painted[skin[:, 0], skin[:, 1]]
    else:
        every = np.arange(len(mesh.cells))
        outlines = _trace(mesh, every, np.tile([0, 1, 2, 0], (len(every), 1)))
        tints = np.tile(to_rgb(_PLAIN), (len(every), 1))
    count, length = outlines.shape[:2]
    corners = np.arange(count)[:, None] * length + np.arange(3) * (length // 3)
    flat, order, light = oblique(outlines.reshape(-1, 3), corners)
    assert light is not None
    tints = np.tile(tints, (2, 1)) * (0.7 + 0.3 * light[::length, None])
    ax = stage(ax, flat, None, size=(7.2, 5.0), box=(0.02, 0.14, 0.96, 0.72))
    compasses(ax, 2)
    polygons = flat.reshape(2 * count, length, 2)
    thin = float(np.clip(10 / np.sqrt(count), 0.05, 0.4))
    # Each shape has its turn in the painting, its outline, its colours and its width of line.
    turns = np.argsort(order)
    shapes = [(*each, canvas.INK, thin) for each in zip(turns, polygons, tints)]
    for facets, colour in coloured if mesh.dimension == 2 else []:
        for cell, facet in np.vstack([facets, facets + np.array([count, 0])]):
            start = (facet + 1) % 3 * (length // 3)
            edge = polygons[cell, start : start + length // 3 + 1]
            shapes.append((turns[cell] + 0.5, edge, "none", colour, 2.5))
    _, paths, fills, strokes, widths = zip(*sorted(shapes, key=lambda shape: shape[0]))
    faces = PolyCollection(paths, closed=False, facecolors=fills, edgecolors=strokes, lw=widths)
    ax.add_collection(faces, autolim=False)
    return ax
