"""Rids a mask of what noise leaves when an image is thresholded: specks, pinholes and fringes."""

import numpy as np
from scipy import ndimage

from fempde.arrays import Mask
from fempde.errors import InputError
from fempde.inputs.messages import counted

_FEW_PIXELS = 9  # a hole or a speck of at most so many is noise
_SPECK_SHARE = 0.01  # of the largest piece; a piece below this is no second cell
_WIDTHS = (2, 4)  # of the filters that are tried in turn on a ragged edge, in pixels
_RAGGED = 0.03  # the share of an edge's length that a filter must save to be used
_DEEPEST = 1.5  # in widths; a finger or a notch that reaches further is real
_AROUND = np.ones((3, 3), dtype=bool)


def cleaned(mask: Mask, source: str) -> tuple[Mask, Mask, tuple[str, ...]]:
    """The mask without specks, the same without pinholes and fringes too, and notes on those."""
    pieces, count = ndimage.label(mask, _AROUND)
    sizes = np.bincount(pieces.ravel())[1:]
    if sizes.max() <= _FEW_PIXELS:
        raise InputError(f"{source} has only specks, of at most {_FEW_PIXELS} pixels")
    large = np.sort(sizes[sizes > max(_FEW_PIXELS, _SPECK_SHARE * sizes.max())])[::-1]
    if len(large) > 1:
        raise InputError(
            f"{source} has {len(large)} separate cells, the largest two of {large[0]:,} and "
            f"{large[1]:,} pixels. Give each cell a mask of its own, and fit them as several runs"
        )
    cell, notes = pieces == 1 + sizes.argmax(), []
    if count > 1:
        specks = (
            f"{counted(count - 1, 'speck')} of {counted(int(mask.sum() - cell.sum()), 'pixel')}"
        )
        notes.append(f"The domain leaves out the mask's {specks} in all.")
    solid = _solid(cell)
    if pinholes := ndimage.label(solid & ~cell)[1]:
        notes.append(f"The domain fills in the mask's {counted(pinholes, 'pinhole')}.")
    smooth = solid
    for width in _WIDTHS:
        smoother = _solid(_without_fringes(smooth, width))
        lost = (smooth & ~smoother).sum() > smooth.sum() / 4
        if lost or _perimeter(smoother) >= (1 - _RAGGED) * _perimeter(smooth):
            break
        smooth = smoother
    if smooth is not solid:
        notes.append("The mask's edge is ragged, and the domain follows its mean course.")
    return cell, smooth, tuple(notes)


def _solid(mask: Mask) -> Mask:
    """The largest piece, without pinholes."""
    pieces = ndimage.label(mask, _AROUND)[0]
    cell = pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
    gaps = ndimage.label(~cell)[0]
    return cell | (np.bincount(gaps.ravel()) <= _FEW_PIXELS)[gaps]


def _perimeter(mask: Mask) -> int:
    return int(np.diff(mask, axis=0).sum() + np.diff(mask, axis=1).sum())


def _without_fringes(mask: Mask, width: float) -> Mask:
    """The majority of each pixel's surroundings, but with necks, slits and long fingers kept."""
    once = ndimage.gaussian_filter(mask.astype(float), width)
    majority = 2 * once - ndimage.gaussian_filter(once, width) > 0.5  # twicing, so as not to shrink
    result = majority.copy()
    for side in (True, False):
        body = majority == side
        depths = ndimage.distance_transform_edt(~body)
        parts = ndimage.label((mask == side) & ~body, _AROUND if side else None)[0]
        for number, box in enumerate(ndimage.find_objects(parts), 1):
            near = tuple(slice(max(each.start - 2, 0), each.stop + 2) for each in box)
            part = parts[near] == number
            ends = ndimage.label(ndimage.binary_dilation(part, _AROUND, 2) & body[near], _AROUND)[1]
            if ends > 1 or (ends == 1 and depths[near][part].max() > _DEEPEST * width):
                result[near][part] = side
    return result
