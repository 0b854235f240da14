"""Readings of u, in one form whatever the file and the order of its rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.camera import Camera
from fempde.inputs.image_files import is_image
from fempde.inputs.images import image_fields
from fempde.inputs.messages import listed
from fempde.inputs.options import TableOptions, Uncertainty, checked
from fempde.inputs.readings import Readings
from fempde.inputs.stack import Image
from fempde.inputs.stack_options import StackOptions
from fempde.inputs.stamps import Origin
from fempde.inputs.tables import read_frame, read_table
from fempde.inputs.units import Units, UnitsSection

if TYPE_CHECKING:
    import pandas as pd

type Labels = Units | UnitsSection | dict[str, str] | None

_ROUNDING = 1e-16  # of a double, as a fraction of its size


@dataclass(frozen=True, eq=False)
class Observations:
    """Reading i is `values[i]`, taken at `sensors[sensor_index[i]]` and `times[time_index[i]]`.

    Sensors (S, d) and times (T,) are distinct and sorted, and readings are sorted by sensor,
    then time. `sd` has one entry a reading, `noise` is the stated sd of them all, and `n` is the
    precision when they stand for white noise. `first_rows` is where each sensor first appears.

    Attributes:
        position_sd: How well the sensors' positions are known. Here and in the next two, None
            means that it is learned, and 0 that they are exact.
        gain_sd: The same for their gains, as a fraction.
        lag_sd: The same for their delays.
        epoch: The ISO date and time of t = 0, if the table had dates that can be read one way.
        first_stamp: The stamp of t = 0, also if it is a time of day or its date is unclear.
        units: The labels of length, time and value.
        camera: The geometry and levels of a stack. None for other readings.
        regions: For each sensor, the condition over which it averages, or None for a point.
            A region's row of `sensors` is a placeholder. Empty if all sensors are points.
    """

    sensors: Array = field(repr=False)
    times: Array = field(repr=False)
    sensor_index: Indices = field(repr=False)
    time_index: Indices = field(repr=False)
    values: Array
    sd: Array | None = field(default=None, repr=False)
    noise: float | None = None
    position_sd: float | None = None
    gain_sd: float | None = None
    lag_sd: float | None = None
    n: float | None = None
    source: str = "the readings"
    notes: tuple[str, ...] = ()
    first_rows: Indices | None = field(default=None, repr=False)
    sensor_names: tuple[str, ...] | None = field(default=None, repr=False)
    epoch: str | None = None
    first_stamp: str | None = field(default=None, repr=False)
    units: Units = field(default_factory=Units)
    camera: Camera | None = None
    regions: tuple[str | None, ...] = ()

    def __post_init__(self) -> None:
        stated = {key: getattr(self, key) for key in Uncertainty.model_fields}
        for key, value in checked(Uncertainty, stated, self.source):
            object.__setattr__(self, key, value)

    def __len__(self) -> int:
        return len(self.values)

    def describe(self, sensor: int) -> str:
        """Where the user finds a sensor, such as "readings.csv, row 12"."""
        if self.sensor_names is not None:
            return f"{self.source}, column {self.sensor_names[sensor]!r}"
        if self.regions and self.regions[sensor]:
            return f"{self.source}, the region {self.regions[sensor]!r}"
        if self.first_rows is not None:
            return f"{self.source}, row {self.first_rows[sensor]}"
        position = ", ".join(f"{coordinate:g}" for coordinate in self.sensors[sensor])
        return f"{self.source}, the sensor at ({position})"

    def to_frame(self) -> pd.DataFrame:
        """One reading a row, with columns t, x[, y[, z]], u[, sd]."""
        import pandas as pd

        coordinates = {name: axis[self.sensor_index] for name, axis in zip("xyz", self.sensors.T)}
        sd = {} if self.sd is None else {"sd": self.sd}
        return pd.DataFrame(
            {"t": self.times[self.time_index], **coordinates, "u": self.values, **sd}
        )

    @property
    def time_origin(self) -> Origin:
        """Where the stamps of other tables are counted from."""
        return Origin(self.first_stamp or self.epoch)

    def with_units(self, units: Labels) -> Observations:
        """With these labels in place of the file's own. Nothing is converted.

        Args:
            units: Any of `length`, `time` and `value`, as in {"length": "um"}, or None.
        """
        labels = vars(units) if isinstance(units, Units) else units or {}
        stated = checked(UnitsSection, labels, "units")
        return replace(self, units=self.units.relabelled(stated, self.source))

    def require_from(self, start: float) -> None:
        """Refuses readings that come before the initial state, at t = `start`."""
        if self.times[0] < start:
            raise InputError(
                f"{self.source} has a reading at t = {self.times[0]:g}, before the initial state "
                f"at t = {start:g}. Leave the earlier readings out with `window` in [data], or "
                f"give start = {self.times[0]:g} in [equation]."
            )

    @classmethod
    def from_arrays(
        cls,
        times: ArrayLike,
        points: ArrayLike,
        values: ArrayLike,
        *,
        sd: ArrayLike | None = None,
        noise: float | None = None,
        position_sd: float | None = None,
        gain_sd: float | None = None,
        lag_sd: float | None = None,
        units: Labels = None,
    ) -> Observations:
        """From one entry a reading, or from T times, S points and values of shape (T, S).

        Args:
            times: Shape (N,) or (T,).
            points: Shape (N,), (N, d), (S,) or (S, d). In a list, a condition such as
                "x^2 + y^2 < 1" stands for a sensor that reads that region's mean.
            values: Shape (N,) or (T, S). NaN marks a missing reading. Messages count rows from 0.
            sd: Each reading's own sd, in a shape that broadcasts to `values`.
            noise: The sd of every reading. Without it or `sd`, the noise is learned.
            position_sd: How well the positions are known. None: learned. 0: exact.
            gain_sd: The same for the sensors' gains, as a fraction.
            lag_sd: The same for the sensors' delays.
            units: Labels, as in {"length": "um", "time": "s"}.
        """
        fields = Readings.from_arrays(times, points, values, sd).canonical()
        return cls._stating(
            fields, units, noise=noise, position_sd=position_sd, gain_sd=gain_sd, lag_sd=lag_sd
        )

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, **options: Any) -> Observations:
        """From a DataFrame. Messages count rows from 0.

        Args:
            frame: Laid out like a table in a file. A named index counts as a column.
            **options: Those of `read` for a table.
        """
        stated = _take_stated(options)
        readings = read_frame(frame, checked(TableOptions, options, "the readings"))
        return cls._stating(readings.canonical(), **stated)

    @classmethod
    def from_images(
        cls, stack: ArrayLike, *, source: str = "the readings", **options: Any
    ) -> Observations:
        """From stack[frame, row, column] or stack[frame, plane, row, column].

        x runs along columns, y along rows and z along planes, with pixel centres at
        origin + (i + 1/2) pixel_size. The readings are (stack - dark) / reference, where the
        reference is the mean of the prebleach frames less dark, or 1 if there are none.

        Args:
            stack: The frames. NaN marks a missing pixel.
            source: What messages call them.
            **options: `noise`, `position_sd`, `gain_sd`, `lag_sd` and `units`, as in
                `from_arrays`, and these:

                pixel_size, origin: One number, or one for each of x, y, z.
                times, frame_interval: The time of each frame after the prebleach ones, or their
                    spacing from t = 0.
                window: (first, last). Only the frames at these times are used.
                mask: An array or an image file that is not zero where pixels count.
                crop: ((x0, x1), (y0, y1)) in pixels, the ends excluded. Its corner is `origin`.
                dark: The level without light: a number, an array or an image file.
                prebleach: How many of the first frames are the reference, or those frames as an
                    array or a file.
                axes: The order of the axes if it is another, such as "yxt" or "tcyx".
                channel: Which channel or colour, counted from 0.
                calibration: (offset, slope), from stored values to the quantity read.
        """
        return cls._from_stack(stack, options, source)

    @classmethod
    def read(cls, path: str | Path, **options: Any) -> Observations:
        """From a table or a stack of images, with the keys of [data] in a problem file.

        Args:
            path: A table (text, which may be compressed, or xlsx), a stack (TIFF, .npy, .npz,
                .nc, .h5, .mat), or a folder or pattern of frames.
            **options: For any file: `noise`, `position_sd`, `gain_sd`, `lag_sd` and `units`, as
                in `from_arrays`, and `window`. For a table: `columns`, `sensors`, `header`,
                `decimal`, `time_format`, `timezone`, `missing`, `sheet` and `radial`. For a
                stack: `variable`, and those of `from_images`.
        """
        path = Path(path)
        require_fitting(path, options)
        if is_image(path):
            return cls._from_stack(path, options, path.name or path.resolve().name)
        stated = _take_stated(options)
        readings = read_table(path, checked(TableOptions, options, path.name))
        return cls._stating(readings.canonical(), **stated)

    @classmethod
    def _from_stack(cls, image: Image, options: dict[str, Any], source: str) -> Observations:
        stated = _take_stated(options)
        fields = image_fields(image, checked(StackOptions, options, source), source)
        return cls._stating(fields, **stated)

    @classmethod
    def _stating(cls, fields: dict[str, Any], units: Labels = None, **stated: Any) -> Observations:
        data = cls(**fields, **stated).with_units(units)
        least = data.noise if data.sd is None else data.sd.min()
        if least is not None and least < _ROUNDING * (size := np.abs(data.values).max()):
            raise InputError(
                f"{data.source}: a noise of {least:g} is below the rounding of readings as large "
                f"as {size:g}. State their real error, or leave it out to have it learned."
            )
        return data


def require_fitting(path: Path, keys: Iterable[str]) -> None:
    """Refuses the keys of a table for a stack, and those of a stack for a table."""
    kind, other = ("a stack", TableOptions) if is_image(path) else ("a table", StackOptions)
    if misplaced := sorted(set(keys) & set(other.known_keys()) - {"window"}):
        raise InputError(f"{listed(misplaced)} cannot be used: {path.name} is read as {kind}.")


def _take_stated(options: dict[str, Any]) -> dict[str, Any]:
    """Removes from `options` those that any kind of readings can have, and returns them."""
    return {key: options.pop(key, None) for key in (*Uncertainty.model_fields, "units")}


@dataclass(frozen=True, eq=False)
class Points:
    """Places (N, d) and times (N,) in the order of a table's rows."""

    times: Array
    points: Array
    source: str
    rows: Indices = field(repr=False)
    has_stamps: bool = False

    def __len__(self) -> int:
        return len(self.times)

    @property
    def columns(self) -> dict[str, Array]:
        return {"t": self.times, **dict(zip("xyz", self.points.T))}

    def describe(self, row: int) -> str:
        """Where the user finds entry `row`, such as "points.csv, row 12"."""
        return f"{self.source}, row {self.rows[row]}"


def read_points(path: str | Path, *, origin: Observations | None = None, **options: Any) -> Points:
    """The t, x[, y[, z]] of a table, which needs no u.

    Args:
        path: The table.
        origin: The readings from whose t = 0 stamps are counted. By default, from the earliest.
        **options: Those of `Observations.read` for a table.
    """
    path = Path(path)
    start = None if origin is None else origin.time_origin
    table = read_table(
        path, checked(TableOptions, options, path.name), with_values=False, origin=start
    )
    if table.regions:
        raise InputError(f"{path.name}: this needs a table of points, and a region is not one.")
    table = replace(table, values=np.zeros(len(table.times)))
    table.require_usable(np.arange(len(table.times)))
    return Points(table.times, table.points, table.source, table.rows, bool(table.first_stamp))
