"""An image as its file holds it: pixels that are read on demand, and what the file says of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fempde.arrays import Array
from fempde.inputs.units import Units


@dataclass(frozen=True, eq=False)
class Metadata:
    """What a file states. `pixel_size` and `origin` go by the axes' letters.

    `calibration` has the coefficients of a polynomial in the stored value, lowest first, and is
    empty for a curve of another kind. `uneven` says why the frames cannot share one interval.
    """

    pixel_size: dict[str, float] = field(default_factory=dict)
    origin: dict[str, float] = field(default_factory=dict)
    frame_interval: float | None = None
    times: Array | None = None
    epoch: str | None = None
    calibration: tuple[float, ...] | None = None
    units: Units = field(default_factory=Units)
    uneven: str | None = None


@dataclass(frozen=True, eq=False)
class StoredImage:
    """`pixels` has a shape and a dtype, and takes an integer or a slice for each axis.

    `axes` has a letter for each: T for time; Z, Y, X for space; C for channels; S for colours;
    any other where the file does not say. It is None if even the order is open.
    """

    pixels: Any
    axes: str | None
    metadata: Metadata = field(default_factory=Metadata)

    @staticmethod
    def of(array: Any) -> StoredImage:
        """An array whose last axes are rows and columns."""
        return StoredImage(array, ("Q" * len(array.shape) + "YX")[2:])


@dataclass(frozen=True, eq=False)
class Planes:
    """An array whose `leading` axes count planes, each read and cropped by itself.

    `read` gives a plane by its number, or None if it is missing, which makes it NaN.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    leading: int
    read: Callable[[int], NDArray[Any] | None]

    def __getitem__(self, index: tuple[int | slice, ...]) -> NDArray[Any]:
        outer, inner = self.shape[: self.leading], self.shape[self.leading :]
        numbers = np.asarray(np.arange(math.prod(outer)).reshape(outer)[index[: self.leading]])
        part = index[self.leading :]
        result = np.empty(numbers.shape + np.broadcast_to(0, inner)[part].shape, self.dtype)
        for place, number in np.ndenumerate(numbers):
            plane = self.read(int(number))
            if plane is None:
                result = result.astype(np.promote_types(self.dtype, np.float32), copy=False)
            result[place] = np.nan if plane is None else plane.reshape(inner)[part]
        return result
