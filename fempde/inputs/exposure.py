"""Pixels that say nothing: those that are saturated, and those without light."""

import numpy as np

from fempde.arrays import Array, Mask
from fempde.inputs.stack import Stack

# The reference must be this many of its own sd above the dark level. Of the 65,000 pixels of an
# unlit 256 x 256 frame, about two pass by chance.
CLEARLY_LIT = 4
_SENSOR_BITS = (8, 10, 12, 14, 16)
NOISE_FRAMES = 12  # the last ones, in which the signal changes least
_NOISE_PATCH = 5  # pixels a side over which variances are averaged


def saturated(stack: Stack, used: Mask) -> Mask:
    """By frame and pixel: the used ones that are at the top of the camera's range.

    That is the top of their type, or that of a sensor with fewer bits if values pile up there.
    """
    if stack.stored_type.kind in "iu":
        pixels = stack.frames[:, used]
        top = np.fmax.reduce(pixels, axis=None)
        if top == np.iinfo(stack.stored_type).max or (
            top in [2**bits - 1 for bits in _SENSOR_BITS]
            and np.count_nonzero(pixels == top) > 1 + 2 * np.count_nonzero(pixels == top - 1)
        ):
            return (stack.frames == top) & used
    return np.broadcast_to(False, stack.frames.shape)


def reference_noise(reference: Array, later: Array) -> Array:
    """The sd of the mean of the reference frames, at each pixel.

    A single frame shows no noise, so then it is taken from the second differences in time of
    the `later` frames.
    """
    from scipy.ndimage import uniform_filter

    if len(reference) > 1:
        squares = np.diff(reference, axis=0) ** 2 / 2
    else:
        squares = np.diff(later, 2, axis=0) ** 2 / 6
    variance = np.nan_to_num(mean_frame(squares), posinf=0)
    return np.sqrt(uniform_filter(variance, _NOISE_PATCH).clip(0) / len(reference))


def mean_frame(frames: Array) -> Array:
    """The mean over the frames that have each pixel, and NaN where none has."""
    with np.errstate(invalid="ignore"):
        return np.nansum(frames, axis=0) / np.sum(~np.isnan(frames), axis=0)
