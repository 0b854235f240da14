"""The smooth outline of a mask.

Thresholding keeps a pixel when its centre is inside, so the true outline passes somewhere between
each centre that is kept and its neighbour that is not, and on average halfway. The outline here is
those halfway points, smoothed without shrinking, but never moved past either centre. So it keeps
every neck and hole, and cannot cross itself.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array, Mask

_SMOOTHING = 4.0  # the sd of the filter, in points of the outline, which are a pixel apart
_LEEWAY = 0.45  # how far a point may move from halfway, in pixels


@dataclass(frozen=True, eq=False)
class Curve:
    """A smooth part of the boundary, as a fine polyline."""

    name: str
    points: Array

    @cached_property
    def lengths(self) -> Array:
        return np.r_[0, np.cumsum(np.linalg.norm(np.diff(self.points, axis=0), axis=1))]

    def __call__(self, lengths: Array) -> Array:
        return np.column_stack([np.interp(lengths, self.lengths, x) for x in self.points.T])


@dataclass(frozen=True, eq=False)
class Outline:
    """Closed loops of curves, the outer first. A point p of them lies at origin + unit p."""

    loops: list[list[Curve]]
    origin: Array
    unit: float  # the longer side of a pixel
    pixels: Mask  # the mask without its specks
    rim: Array  # the centres of its outermost pixels
    notes: tuple[str, ...]

    @property
    def bounds(self) -> Array:
        points = np.vstack([curve.points for curve in self.loops[0]])
        return (self.origin + self.unit * np.array([points.min(axis=0), points.max(axis=0)])).T


def trace(mask: Mask, pixel_size: Array, origin: Array, source: str) -> Outline:
    from contourpy import contour_generator
    from scipy import ndimage

    from fempde.domain.masks import cleaned

    pixels, filled, notes = cleaned(mask, source)
    # The outermost pixels are repeated on the frame. Just under a half joins diagonal neighbours.
    x, y = (np.r_[0, np.arange(count) + 0.5, count] for count in mask.shape[::-1])
    contours = contour_generator(
        x, y, np.pad(filled, 1, "edge").astype(float), fill_type="OuterOffset"
    )
    points, starts = (np.asarray(each[0]) for each in contours.filled(0.499, 2))
    aspect, loops = pixel_size / pixel_size.max(), []
    for index, loop in enumerate(np.split(np.round(2 * points) / 2, starts[1:-1])):
        parts = _parts(loop, np.array(mask.shape[::-1]))
        name = "holes" if index else "outline"
        loops.append([Curve("frame" if framed else name, aspect * each) for framed, each in parts])
    rim = np.argwhere(pixels & ~(filled & ndimage.binary_erosion(pixels | filled)))[:, ::-1] + 0.5
    return Outline(loops, origin, float(pixel_size.max()), pixels, aspect * rim, notes)


def _parts(loop: Array, size: Array) -> list[tuple[bool, Array]]:
    """Cut a closed loop where it joins or leaves a side of the frame, and smooth what is free."""
    on_side = np.hstack([loop == 0, loop == size])
    sides = (on_side[1:] & on_side[:-1]) @ np.arange(1, 5)
    if not sides.any():
        smooth = _smoothed(loop[:-1], closed=True)
        return [(False, np.vstack([smooth, smooth[:1]]))]
    starts = np.flatnonzero(sides != np.roll(sides, 1))
    twice, ends = np.vstack([loop[:-1], loop]), np.r_[starts[1:], starts[0] + len(sides)]
    return [
        (True, twice[[a, b]]) if sides[a] else (False, _smoothed(twice[a : b + 1], closed=False))
        for a, b in zip(starts, ends)
    ]


def _smoothed(points: Array, closed: bool) -> Array:
    """Move each point, along the line between its two centres, onto the filtered curve."""
    from scipy.ndimage import gaussian_filter1d

    count, sd = len(points), min(_SMOOTHING, len(points) / 16)  # small holes keep their size
    margins = ((count, count), (0, 0))
    longer = (
        np.pad(points, margins, "wrap")
        if closed
        else np.pad(points, margins, "reflect", reflect_type="odd")
    )
    once = gaussian_filter1d(longer, sd, axis=0)
    smooth = 2 * once - gaussian_filter1d(once, sd, axis=0)  # Tukey's twicing undoes the shrinking
    normals = np.gradient(smooth, axis=0)[count:-count, ::-1] * [1, -1]
    free = (points % 1 == 0) & (points[:, ::-1] % 1 != 0)
    gaps = ((smooth[count:-count] - points) * normals).sum(axis=1)
    along = (free * normals).sum(axis=1)
    steps = np.divide(gaps, along, out=np.zeros(count), where=along != 0)
    return points + free * np.clip(steps, -_LEEWAY, _LEEWAY)[:, None]
