"""From a stored image to one channel of it, cropped, and indexed [frame, plane, row, column]."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fempde.arrays import Array, Mask
from fempde.errors import InputError
from fempde.inputs.files import require_few_enough
from fempde.inputs.image_files import open_image
from fempde.inputs.messages import counted
from fempde.inputs.readings import real
from fempde.inputs.stack_options import StackOptions
from fempde.inputs.stored_image import Metadata, StoredImage

type Image = str | Path | ArrayLike


@dataclass(frozen=True, eq=False)
class Stack:
    """Frames as stored, with NaN for what is missing. `uncropped` is a whole frame's shape."""

    frames: NDArray[Any]
    stored_type: np.dtype[Any]
    uncropped: tuple[int, ...]
    metadata: Metadata
    calibration: tuple[float, ...] | None
    notes: tuple[str, ...]

    def calibrated(self, stored: NDArray[Any]) -> Array:
        """Stored values as the quantity that they stand for, in a new array."""
        *lower, highest = self.calibration or (0, 1)
        values = np.multiply(stored, highest, dtype=float)
        for coefficient in lower[:0:-1]:
            values += coefficient
            values *= stored
        values += lower[0]
        return values


def read_stack(
    image: Image, options: StackOptions, source: str, like: Stack | None = None
) -> Stack:
    """The frames that `options` select.

    Dark and reference images are read `like` the main stack: they may be a single frame, lack
    its channels, and be cropped already.
    """
    variable = options.variable if like is None else None
    with _opened(image, source, variable, options) as stored:
        shape = stored.pixels.shape
        axes, notes = _roles(stored, options, source, like)
        sizes = dict(zip(axes, shape))
        uncropped = tuple(sizes[axis] for axis in "ZYX" if axis in axes)
        if like is not None and uncropped not in (like.uncropped, like.frames.shape[1:]):
            raise InputError(f"{source} has shape {uncropped}, but a frame has {like.uncropped}.")
        index: dict[str, int | slice] = dict.fromkeys(axes, slice(None))
        if options.crop and (like is None or uncropped == like.uncropped):
            index |= dict(zip("XYZ", crop_slices(options.crop, uncropped, source)[::-1]))
        layers = [axis for axis in "CS" if axis in axes]
        if options.channel is not None and (layers or like is None):
            count = sizes[layers[0]] if layers else 1
            if options.channel >= count:
                raise InputError(
                    f"{source} has {counted(count, 'channel')}, counted from 0, so no channel "
                    f"{options.channel}." + ("" if layers else ' Name one with axes = "tcyx".')
                )
            index |= dict.fromkeys(layers[:1], options.channel)
            layers = layers[1:]
        frames = _one_layer(stored, axes, index, layers, source)
    kept = [axis for axis in axes if axis not in "CS"]
    frames = frames.transpose([kept.index(axis) for axis in "TZYX" if axis in kept])
    calibration = options.calibration or stored.metadata.calibration
    if calibration == ():
        raise InputError(
            f"{source} has a calibration that is not a polynomial. Convert it to 32-bit values, "
            "or give calibration = [offset, slope]."
        )
    frames = frames if "T" in axes else frames[None]
    return Stack(frames, stored.pixels.dtype, uncropped, stored.metadata, calibration, notes)


def read_mask(mask: Image) -> Mask:
    """True where a mask is not zero, indexed [row, column] or [plane, row, column].

    Args:
        mask: An array, or the path of an image or of an array. NaN and transparent pixels count
            as zero, and so do those of a JPEG that are below half its brightest.
    """
    return read_labels(mask) != 0


def read_labels(mask: Image) -> NDArray[Any]:
    """As `read_mask`, with the value of each pixel inside. A colour counts as one number."""
    source = Path(mask).name if isinstance(mask, str | Path) else "the mask"
    with _opened(mask, source, None, StackOptions()) as stored:
        require_few_enough(math.prod(stored.pixels.shape), "pixels", source)
        pixels = np.nan_to_num(stored.pixels[(slice(None),) * len(stored.pixels.shape)])
    is_lossy = source.lower().endswith((".jpg", ".jpeg"))
    inside = (pixels > pixels.max() / 2 if is_lossy else pixels).astype(float)
    axes = stored.axes or ""
    if "S" in axes:
        colours = np.moveaxis(inside, axes.index("S"), 0)
        if len(colours) in (2, 4):
            colours = colours[:-1] * (colours[-1] != 0)
        is_grey = is_lossy or (colours == colours[0]).all()
        inside = colours.max(axis=0) if is_grey else np.polyval(list(np.abs(colours)), 256.0)
    elif set(axes) in ({*"XY"}, {*"XYZ"}):
        inside = inside.transpose([axes.index(axis) for axis in "ZYX" if axis in axes])
    if not inside.any():
        raise InputError(f"{source} is empty: it is zero everywhere, so there are no readings.")
    return np.array(inside)


def crop_slices(
    crop: tuple[tuple[int, int], ...], shape: tuple[int, ...], source: str
) -> tuple[slice, ...]:
    """The slices of a frame of this shape, whose axes run opposite to those of `crop`."""
    if len(crop) > len(shape) or any(end > size for (_, end), size in zip(crop, shape[::-1])):
        whole = [[0, size] for size in shape[::-1]]
        raise InputError(f"{source}: crop = {[*map(list, crop)]} is not within the frame, {whole}.")
    return (slice(None),) * (len(shape) - len(crop)) + tuple(slice(*ends) for ends in crop[::-1])


@contextmanager
def _opened(
    image: Image, source: str, variable: str | None, options: StackOptions
) -> Iterator[StoredImage]:
    with (
        open_image(Path(image), variable, options.channel, options.image_paths)
        if isinstance(image, str | Path)
        else nullcontext(_in_memory(image, source))
    ) as stored:
        if stored.pixels.dtype.kind not in "buif" or not math.prod(stored.pixels.shape):
            raise InputError(
                f"{source} must hold real numbers, but has shape {stored.pixels.shape} and type "
                f"{stored.pixels.dtype}."
            )
        yield stored


def _in_memory(image: ArrayLike, source: str) -> StoredImage:
    is_plain = isinstance(image, np.ndarray) and not np.ma.isMaskedArray(image)
    return StoredImage.of(image if is_plain else real(image, source))


def _roles(
    stored: StoredImage, options: StackOptions, source: str, like: Stack | None
) -> tuple[str, tuple[str, ...]]:
    """Each axis as one of T, Z, Y, X, C and S, with a note if that was a choice."""
    shape, axes, notes = stored.pixels.shape, stored.axes, []
    if options.axes:
        # A dark or reference image may lack the time, the channels, or both.
        orders = [re.sub(f"[{lacking}]", "", options.axes) for lacking in ("_", "T", "C", "TC")]
        for order in orders[: 1 if like is None else 4]:
            if len(order) == len(shape) and (like is None or "S" not in (axes or "")):
                return order, ()
        if like is None:
            raise InputError(f"{source} has shape {shape}, unlike axes = {options.axes.lower()!r}.")
    if axes is None:
        axes = _open_order(shape, options, source)
        notes.append(f"The axes of {source}, of shape {shape}, are taken as {axes.lower()}.")
    if axes in ("CYX", "SYX") and options.channel is None:
        axes = "TYX"
        notes.append(f"The {shape[0]} channels of {source} are taken as frames.")
    counting = sorted(
        (i for i, a in enumerate(axes) if a not in "CSYX"), key=lambda i: axes[i] != "T"
    )
    is_one_volume = like is not None and len(like.uncropped) == 3 and len(counting) == 1
    if "X" not in axes or len(counting) > 2 or not (counting or like):
        raise InputError(
            f"{source} has shape {shape}, but a stack is indexed [frame, row, column] or [frame, "
            'plane, row, column]. Name other axes, as in axes = "tx" or "tcyx". For frames in '
            'files of their own, give their folder or a pattern, as in "frames/*.png".'
        )
    roles = dict(zip(counting, "Z" if is_one_volume else "TZ"))
    return "".join(roles.get(i, axis) for i, axis in enumerate(axes)), tuple(notes)


def _open_order(shape: tuple[int, ...], options: StackOptions, source: str) -> str:
    """Time first or last, where the number of times or a square frame shows which."""
    if len(shape) == 3:
        before = options.prebleach if isinstance(options.prebleach, int) else 0
        frames = before + len(options.times or ())
        clues = [(shape[1] == shape[2], shape[0] == shape[1])]
        if options.times:
            clues.insert(0, (shape[0] == frames, shape[2] == frames))
        for is_first, is_last in clues:
            if is_first != is_last:
                return "TYX" if is_first else "YXT"
    examples = '"yxt" or "tyx"' if len(shape) == 3 else '"tzyx"'
    raise InputError(
        f"{source} has shape {shape}, which does not show the order of its axes. "
        f"Give it in [data], as in axes = {examples}."
    )


def _one_layer(
    stored: StoredImage, axes: str, index: dict[str, int | slice], layers: list[str], source: str
) -> NDArray[Any]:
    """The pixels at `index`. Along `layers` no channel was chosen, so they must be grey."""
    sizes = dict(zip(axes, stored.pixels.shape))

    def layer(number: int) -> NDArray[Any]:
        place = tuple(
            (index | dict.fromkeys(layers, 0) | dict.fromkeys(layers[-1:], number)).values()
        )
        size = np.broadcast_to(0, stored.pixels.shape)[place].size
        require_few_enough(size, "pixels", source)
        return np.asarray(stored.pixels[place])

    first = layer(0)
    several = [axis for axis in layers if sizes[axis] > 1]
    if several and (
        several != ["S"]
        or sizes["S"] < 3
        or not all(np.array_equal(first, layer(number), equal_nan=True) for number in (1, 2))
    ):
        kind = "colours" if several[0] == "S" else "channels"
        raise InputError(
            f"{source} has {sizes[several[0]]} {kind}. Choose one, counted from 0, as in "
            "channel = 1."
        )
    return first
