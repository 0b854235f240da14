"""Stacks of images as readings. A stack is already in order, so it is transposed, not sorted."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.files import require_few_enough, require_file
from fempde.inputs.readings import blanks_note, real


def is_image(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff", ".npy")


def read_image(path: Path) -> NDArray[Any]:
    """The array in a TIFF or .npy file. Its size is checked before any pixel is read."""
    require_file(path)
    is_npy = path.suffix.lower() == ".npy"
    try:
        if not is_npy:
            return _read_tiff(path)
        array = np.lib.format.open_memmap(path, mode="r")
    except InputError:
        raise
    except Exception as error:  # a damaged file makes the decoders raise all kinds
        kind = "a NumPy array of numbers" if is_npy else "a TIFF"
        raise InputError(f"{path.name} cannot be read as {kind}: {error}") from None
    require_few_enough(array.size, "pixels", path.name)
    return array


def _read_tiff(path: Path) -> NDArray[Any]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        first, *others = tiff.series
        if "C" in first.axes or "S" in first.axes:
            raise InputError(f"{path.name} has colours or channels. Save one channel alone.")
        # Programs that append one frame at a time leave each as a series of its own.
        if any(series.shape != first.shape for series in others) or (others and first.ndim > 2):
            raise InputError(f"{path.name} holds several series of images. Save one alone.")
        require_few_enough(math.prod(first.shape) * len(tiff.series), "pixels", path.name)
        if others:
            return np.stack([series.asarray() for series in tiff.series])
        stack = first.asarray()
        promised = (tiff.imagej_metadata or {}).get("images", 0)
        if math.prod(stack.shape[:-2]) < promised:
            raise InputError(f"{path.name} is cut short: it should hold {promised} images.")
        return np.moveaxis(stack, max(first.axes.find("T"), 0), 0)


def image_fields(
    images: ArrayLike,
    pixel_size: ArrayLike | None,
    origin: ArrayLike,
    times: ArrayLike | None,
    frame_interval: float | None,
    mask: ArrayLike | None,
    source: str,
) -> dict[str, Any]:
    """The fields of `Observations` for a stack; see `Observations.from_images`."""
    stack = real(images, source) if np.ma.isMaskedArray(images) else np.asarray(images)
    if stack.ndim not in (3, 4) or stack.dtype.kind not in "buif":
        raise InputError(
            f"{source}: a stack holds real numbers by [frame, row, column] or [frame, plane, row, "
            f"column], but this has shape {stack.shape} and type {stack.dtype}."
        )
    require_few_enough(stack.size, "pixels", source)
    dimension = stack.ndim - 1
    if pixel_size is None or np.any(real(pixel_size, "pixel_size") <= 0):
        raise InputError(f"{source}: an image stack needs a positive pixel_size.")
    size = _by_axis(pixel_size, dimension, f"{source}: pixel_size")
    corner = _by_axis(origin, dimension, f"{source}: origin")
    stamps = _frame_times(times, frame_interval, len(stack), source)
    used = np.ones(stack.shape[1:], dtype=bool) if mask is None else real(mask, "mask")
    if used.shape != stack.shape[1:]:
        raise InputError(f"{source}: the mask has shape {used.shape}, a frame {stack.shape[1:]}.")
    used = (np.nan_to_num(used) != 0).T

    # Reversing the axes gives [column, row, plane, frame]: by x, y and z, then by time.
    values = stack.T[used]
    pixels = np.argwhere(used)
    if np.any(np.diff(stamps) < 0):
        values, stamps = values[:, np.argsort(stamps)], np.sort(stamps)
    if np.isinf(values).any():
        pixel, frame = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{source}: pixel {pixels[pixel][::-1].tolist()} is infinite at t = "
            f"{stamps[frame]:g}. Mask it, or make it NaN."
        )
    filled = ~np.isnan(values)
    blanks = filled.size - int(np.count_nonzero(filled))
    if blanks == filled.size:
        raise InputError(f"{source}: there are no readings: every pixel is masked or NaN.")
    counts, live_frames = filled.sum(axis=1), filled.any(axis=0)
    frame_ranks = np.cumsum(live_frames, dtype=np.int32) - 1
    return {
        "sensors": corner + (pixels[counts > 0] + 0.5) * size,
        "times": stamps[live_frames],
        "sensor_index": np.repeat(np.cumsum(counts > 0, dtype=np.int32) - 1, counts),
        "time_index": np.broadcast_to(frame_ranks, filled.shape)[filled],
        "values": (values[filled] if blanks else values.ravel()).astype(float, copy=False),
        "source": source,
        "notes": blanks_note(blanks, source),
    }


def _by_axis(value: ArrayLike, dimension: int, name: str) -> Array:
    numbers = real(value, name).ravel()
    if len(numbers) not in (1, dimension) or not np.isfinite(numbers).all():
        raise InputError(f"{name} must be one finite number, or {dimension} of them.")
    return numbers


def _frame_times(
    times: ArrayLike | None, frame_interval: float | None, frames: int, source: str
) -> Array:
    if times is None and frame_interval is not None:
        if not 0 < frame_interval < np.inf:
            raise InputError(f"{source}: frame_interval must be positive, not {frame_interval}.")
        return float(frame_interval) * np.arange(frames)
    if times is None or frame_interval is not None:
        raise InputError(f"{source}: give one of times, frame_interval.")
    stamps = real(times, "times")
    if stamps.shape != (frames,):
        raise InputError(f"{source} has {frames} frames, but there are {stamps.size} times.")
    if not np.isfinite(stamps).all() or len(np.unique(stamps)) < frames:
        raise InputError(f"{source}: the frames' times must be finite and distinct.")
    return stamps
