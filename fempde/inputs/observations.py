"""Readings of u, in one form whatever the file and the order of its rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.images import image_fields, read_image
from fempde.inputs.options import is_image, table_options
from fempde.inputs.readings import Readings
from fempde.inputs.tables import read_frame, read_table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Observations:
    """Reading i is `values[i]`, taken at `sensors[sensor_index[i]]` and `times[time_index[i]]`.

    Sensors (S, d) and times (T,) are distinct and sorted, and readings are sorted by sensor,
    then time. `sd` has one entry a reading, `noise` is the stated sd of them all, and `n` is the
    precision when they stand for white noise. `first_rows` is where each sensor first appears.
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

    def __post_init__(self) -> None:
        if self.noise is not None and not 0 < self.noise < np.inf:
            raise InputError(f"{self.source}: noise must be positive, not {self.noise}.")
        if self.position_sd is not None and not 0 <= self.position_sd < np.inf:
            raise InputError(
                f"{self.source}: position_sd must be 0 or positive, not {self.position_sd}."
            )

    def __len__(self) -> int:
        return len(self.values)

    def describe(self, sensor: int) -> str:
        """Where the user finds a sensor, such as "readings.csv, row 12"."""
        if self.sensor_names is not None:
            return f"{self.source}, column {self.sensor_names[sensor]!r}"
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
    ) -> Observations:
        """From one entry a reading, or from T times, S points and values of shape (T, S).

        NaN in `values` marks a missing reading. Messages count rows from 0.
        """
        readings = Readings.from_arrays(times, points, values, sd)
        return cls(**readings.canonical(), noise=noise, position_sd=position_sd)

    @classmethod
    def from_frame(
        cls,
        frame: pd.DataFrame,
        *,
        noise: float | None = None,
        position_sd: float | None = None,
        **options: Any,
    ) -> Observations:
        """From a DataFrame, with the options of `read`. Messages count rows from 0."""
        readings = read_frame(frame, table_options(options, "the readings"))
        return cls(**readings.canonical(), noise=noise, position_sd=position_sd)

    @classmethod
    def from_images(
        cls,
        stack: ArrayLike,
        *,
        pixel_size: ArrayLike | None = None,
        times: ArrayLike | None = None,
        frame_interval: float | None = None,
        mask: ArrayLike | str | Path | None = None,
        origin: ArrayLike = 0.0,
        noise: float | None = None,
        position_sd: float | None = None,
        source: str = "the readings",
    ) -> Observations:
        """From stack[frame, row, column] or stack[frame, plane, row, column].

        x runs along columns, y along rows and z along planes, with pixel centres at
        origin + (i + 1/2) pixel_size; both take one number, or one for each of x, y, z.
        Give `times`, or `frame_interval` for frames from t = 0. Pixels are used where `mask`
        (an array or an image file) is not zero.
        """
        if isinstance(mask, str | Path):
            mask = read_image(Path(mask))
        fields = image_fields(stack, pixel_size, origin, times, frame_interval, mask, source)
        return cls(**fields, noise=noise, position_sd=position_sd)

    @classmethod
    def read(
        cls,
        path: str | Path,
        *,
        noise: float | None = None,
        position_sd: float | None = None,
        **options: Any,
    ) -> Observations:
        """From a table (CSV, TSV, text, xlsx) or an image stack (TIFF, .npy).

        Tables take `columns`, `sensors`, `decimal`, `time_format`, `missing` and `sheet`, as in
        the problem file. Stacks take the options of `from_images`.
        """
        path = Path(path)
        if is_image(path):
            return cls.from_images(
                read_image(path), noise=noise, position_sd=position_sd, source=path.name, **options
            )
        readings = read_table(path, table_options(options, path.name))
        return cls(**readings.canonical(), noise=noise, position_sd=position_sd)


@dataclass(frozen=True, eq=False)
class Points:
    """Places (N, d) and times (N,) in the order of a table's rows."""

    times: Array
    points: Array
    source: str
    rows: Indices = field(repr=False)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def columns(self) -> dict[str, Array]:
        return {"t": self.times, **dict(zip("xyz", self.points.T))}

    def describe(self, row: int) -> str:
        """Where the user finds entry `row`, such as "points.csv, row 12"."""
        return f"{self.source}, row {self.rows[row]}"


def read_points(path: str | Path, **options: Any) -> Points:
    """The t, x[, y[, z]] of a table, which needs no u. Takes the options of a table of readings."""
    path = Path(path)
    readings = read_table(path, table_options(options, path.name), with_values=False)
    readings.require_places(np.arange(len(readings.times)))
    return Points(readings.times, readings.points, readings.source, readings.rows)
