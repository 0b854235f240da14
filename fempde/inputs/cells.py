"""One cell of an image: its mask, and the readings within it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fempde.arrays import Mask
from fempde.errors import InputError
from fempde.inputs.messages import listed
from fempde.inputs.observations import Observations
from fempde.inputs.stack import Image, crop_slices, read_labels

_LEAST_SHARE = 0.01  # of the mask; a value that fills less is a speck or a blurred edge


def read_cell(
    mask: Image, label: int | None = None, crop: tuple[tuple[int, int], ...] | None = None
) -> Mask:
    """The pixels of a mask's one cell, or of the cell with this label.

    Args:
        mask: An image file or an array, which is zero outside the cells.
        label: The value of the cell's pixels, if the image numbers several cells.
        crop: The part of the image in which a second cell counts. The result is not cropped.
    """
    from scipy.ndimage import maximum_filter, minimum_filter

    name = Path(mask).name if isinstance(mask, str | Path) else "the mask"
    labels = read_labels(mask)
    labels = seen = labels[0] if labels.ndim == 3 and len(labels) == 1 else labels
    if crop and all(end <= size for (_, end), size in zip(crop, labels.shape[::-1])):
        seen = labels[crop_slices(crop, labels.shape, name)]
    even = (minimum_filter(seen, 3) == maximum_filter(seen, 3)) & (seen != 0)
    values, areas = np.unique(seen[even], return_counts=True)
    cells = [f"{value:g}" for value in values[areas > _LEAST_SHARE * np.count_nonzero(seen)]]
    if label is None and len(cells) > 1:
        raise InputError(
            f"{name} labels {len(cells)} cells, with the values {listed(cells, 6)}. Choose one, as "
            f"with label = {cells[0]} beside mask in [domain], and fit several as several runs."
        )
    if label is not None and not (labels == label).any():
        raise InputError(f"{name} has no label {label}. It has {listed(cells, 6) or 'none'}.")
    return labels != 0 if label is None else labels == label


def within(readings: Observations, pixels: Mask) -> Observations:
    """The readings of a stack at these pixels, which are indexed like a frame."""
    camera = readings.camera
    assert camera is not None
    index = ((readings.sensors - camera.origin) / camera.pixel_size).astype(int)
    if (kept := pixels[tuple(index.T[::-1])]).all():
        return readings
    if not kept.any():
        raise InputError(f"{readings.source} has no readings within the domain's mask.")
    rows = kept[readings.sensor_index]
    live = np.bincount(readings.time_index[rows], minlength=len(readings.times)) > 0
    return replace(
        readings,
        sensors=readings.sensors[kept],
        times=readings.times[live],
        sensor_index=(np.cumsum(kept, dtype=np.int32) - 1)[readings.sensor_index[rows]],
        time_index=(np.cumsum(live, dtype=np.int32) - 1)[readings.time_index[rows]],
        values=readings.values[rows],
        sd=None if readings.sd is None else readings.sd[rows],
        camera=replace(
            camera,
            mask=pixels if camera.mask is None else camera.mask & pixels,
            brightness=None if camera.brightness is None else camera.brightness[kept],
        ),
    )
