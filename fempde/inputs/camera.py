"""What is known of the camera that took a stack of images."""

from dataclasses import dataclass, field

from fempde.arrays import Array, Mask


@dataclass(frozen=True, eq=False)
class Camera:
    """The geometry and the levels of a stack, after any crop.

    Attributes:
        pixel_size: Along x, y[, z].
        origin: The corner of the first pixel, along x, y[, z].
        shape: The number of pixels along x, y[, z].
        mask: True where pixels count. It is indexed like a frame: [row, column], or
            [plane, row, column]. None if no mask was given.
        brightness: For each sensor, the mean of the reference frames less `dark`. The readings
            have been divided by it. None without reference frames.
        reference_frames: How many frames that mean is of.
        dark: The level without light, already taken off: a number, or an array like a frame.
    """

    pixel_size: tuple[float, ...]
    origin: tuple[float, ...]
    shape: tuple[int, ...]
    mask: Mask | None = field(default=None, repr=False)
    brightness: Array | None = field(default=None, repr=False)
    reference_frames: int = 0
    dark: float | Array = field(default=0.0, repr=False)

    @property
    def bounds(self) -> tuple[tuple[float, float], ...]:
        """The frame's box: (low, high) along each axis."""
        return tuple(
            (corner, corner + count * size)
            for corner, count, size in zip(self.origin, self.shape, self.pixel_size)
        )
