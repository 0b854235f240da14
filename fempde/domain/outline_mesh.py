"""Meshes an outline with curved cells, as few as its shape allows.

The outline is cut into arcs that a polynomial can follow. gmsh fills the polygon of their chords,
and each cell on the boundary is then bent onto its arc. Lengths are in pixels.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fempde.arrays import Array, Indices, Mask
from fempde.domain import simplex
from fempde.domain.assemble import assemble
from fempde.domain.gmsh_files import read_geo
from fempde.domain.mesh import Mesh
from fempde.domain.outline import Curve, Outline
from fempde.domain.topology import matching, number_nodes
from fempde.domain.validate import least_jacobian

_MISFIT = 0.02  # the rms distance of an arc from its polynomial, as a share of the cells' size
_RAGGED = 0.5  # but a mask does not place its outline better than this
_STEEPEST = 0.6  # the slope of an arc against its chord
_CLEARANCE = 0.15  # of its length: how near an arc may come to another, which grades the cells
_STRAIGHT = 2.0  # a shorter arc is not bent, since pixels cannot show its curvature
_SHORTEST = 0.25  # a shorter arc is not split
_LEAST_JACOBIAN = 0.3  # of a curved cell, over that of the straight one
_GROWTH = 0.8  # of the cells' size with their distance from the boundary
_SAMPLES = np.linspace(0, 1, 9)


@dataclass(frozen=True, eq=False)
class _Arc:
    """At the fraction s of its chord, it lies s (1 - s) q(s) to the side, with q a polynomial."""

    curve: Curve
    start: float
    end: float
    order: int

    @cached_property
    def points(self) -> Array:
        return self.curve(np.linspace(self.start, self.end, 9 + int(2 * (self.end - self.start))))

    @cached_property
    def axes(self) -> Array:
        """The chord, and the chord turned by a right angle."""
        x, y = self.points[-1] - self.points[0]
        return np.array([[x, y], [-y, x]])

    @cached_property
    def length(self) -> float:
        return float(np.linalg.norm(self.axes[0]))

    @property
    def short(self) -> bool:
        return self.end - self.start < _SHORTEST

    @cached_property
    def fit(self) -> tuple[Array, float]:
        """q by least squares, and the rms distance that is left."""
        along, aside = self.axes @ (self.points - self.points[0]).T / self.length**2
        s = np.clip(along, 0, 1)
        basis = np.vander(s, self.order - 1) * (s * (1 - s))[:, None]
        q = np.linalg.lstsq(basis, aside)[0] * (self.end - self.start > _STRAIGHT)
        return q, self.length * float(np.sqrt(np.mean((aside - basis @ q) ** 2 + (along - s) ** 2)))

    def halves(self) -> list[_Arc]:
        middle = (self.start + self.end) / 2
        return [replace(self, end=middle), replace(self, start=middle)]


@lru_cache(maxsize=32)
def outline_mesh(outline: Outline, cells: int, order: int) -> Mesh:
    size = float(np.ptp(outline.bounds, axis=1).max()) / outline.unit / cells
    loops = [
        [arc for curve in loop for arc in _even_arcs(curve, size, order)] for loop in outline.loops
    ]
    while True:
        arcs = [arc for loop in loops for arc in loop]
        split = _crowded(loops) | np.array([_too_bent(arc, size) for arc in arcs])
        split &= [not arc.short for arc in arcs]
        if not split.any():
            mesh, facets = _bent(_filled(loops, size), arcs)
            folded = least_jacobian(mesh)[facets[:, 0]] < _LEAST_JACOBIAN
            split = folded & [not arc.short for arc in arcs]
            if not split.any():
                break
        chosen = {arc for arc, wanted in zip(arcs, split) if wanted}
        loops = [
            [part for arc in loop for part in (arc.halves() if arc in chosen else [arc])]
            for loop in loops
        ]

    names = np.array([arc.curve.name for arc in arcs])
    nearest = mesh.map_each(*mesh.locate(outline.rim, strict=False))[0]
    return replace(
        mesh,
        points=outline.origin + outline.unit * mesh.points,
        boundaries={name: facets[names == name] for name in dict.fromkeys(names.tolist())},
        notes=outline.notes,
        tolerance=outline.unit * (_RAGGED + np.linalg.norm(nearest - outline.rim, axis=1).max()),
    )


def _even_arcs(curve: Curve, size: float, order: int) -> list[_Arc]:
    least = 1 if curve.name == "frame" else 4 if (curve.points[0] == curve.points[-1]).all() else 2
    ends = np.linspace(0, curve.lengths[-1], 1 + max(round(curve.lengths[-1] / size), least))
    return [_Arc(curve, start, end, order) for start, end in pairwise(ends)]


def _too_bent(arc: _Arc, size: float) -> bool:
    q, misfit = arc.fit
    slope = np.abs(np.polyval(q, _SAMPLES)).max()
    return bool(slope > _STEEPEST or misfit > max(_MISFIT * size, _RAGGED))


def _crowded(loops: list[list[_Arc]]) -> Mask:
    """Whether each arc comes near one that is not its neighbour, as in a neck."""
    from scipy.spatial import KDTree

    arcs = [arc for loop in loops for arc in loop]
    numbers = np.split(np.arange(len(arcs)), np.cumsum([len(loop) for loop in loops]))
    before, after = (np.concatenate([np.roll(each, by) for each in numbers]) for by in (1, -1))
    chords = np.array([arc.points[0] + np.outer(_SAMPLES, arc.axes[0]) for arc in arcs])
    reach = [
        (_CLEARANCE + np.abs(np.polyval(arc.fit[0], _SAMPLES)).max() / 2) * arc.length
        for arc in arcs
    ]
    near = KDTree(chords.reshape(-1, 2)).query_ball_point(chords, np.array(reach)[:, None])
    return np.array(
        [
            bool({each // len(_SAMPLES) for found in row for each in found} - {*own})
            for row, *own in zip(near, range(len(arcs)), before, after)
        ]
    )


def _filled(loops: list[list[_Arc]], size: float) -> Mesh:
    """Straight cells in the polygon of the chords, each of which is one facet."""
    lines, first = [], 1
    for number, loop in enumerate(loops, 1):
        tags = range(first, first := first + len(loop))
        lines += [
            "Point({}) = {{{}, {}, 0}};".format(tag, *arc.points[0]) for tag, arc in zip(tags, loop)
        ]
        lines += [f"Line({a}) = {{{a}, {b}}};" for a, b in zip(tags, [*tags[1:], tags[0]])]
        lines.append(f"Curve Loop({number}) = {{{tags[0]}:{tags[-1]}}};")
    lines += [f"Plane Surface(1) = {{1:{len(loops)}}};", "Transfinite Curve{:} = 2;"]
    # Cells grow from the size of the nearest chord to the full size, within a short distance.
    lines += [
        "Field[1] = Extend; Background Field = 1; Mesh.MeshSizeExtendFromBoundary = 0;",
        f"Field[1].CurvesList = {{1:{first - 1}}}; Field[1].SurfacesList = {{1}};",
        f"Field[1].SizeMax = {size}; Field[1].DistMax = {size / _GROWTH};",
    ]
    with TemporaryDirectory() as folder:
        script = Path(folder) / "outline.geo"
        script.write_text("\n".join(lines))
        return assemble(read_geo(script, {"Mesh.MeshSizeMax": size}), "the mask")


def _bent(mesh: Mesh, arcs: list[_Arc]) -> tuple[Mesh, Indices]:
    """The mesh of the arcs' order, and the (cell, local facet) of each arc.

    With a and b the barycentric coordinates of an arc's ends, its cell moves aside by
    a b q((1 + b - a) / 2), which leaves the other two edges straight.
    """
    order = arcs[0].order
    weights = simplex.node_weights(2, order)
    shares = weights / order
    positions = shares @ mesh.points[mesh.vertices]
    middles = mesh.points[mesh.facet_vertices(mesh.exterior)].mean(axis=1)
    facets = mesh.exterior[
        matching(np.array([arc.points[0] + arc.axes[0] / 2 for arc in arcs]), middles)
    ]
    for arc, (cell, facet) in zip(arcs, facets):
        ends = simplex.facet_vertices(2)[facet]
        a, b = shares.T[ends[np.argsort(mesh.points[mesh.cells[cell, ends]] @ arc.axes[0])]]
        positions[cell] += np.outer(a * b * np.polyval(arc.fit[0], (1 + b - a) / 2), arc.axes[1])
    first, cells = number_nodes(mesh.vertices, weights)
    return Mesh(positions.reshape(-1, 2)[first], cells, 2, order), facets
