"""Measured inputs: one column of a table, against time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.fields import ExistingFile
from fempde.inputs.observations import Observations
from fempde.inputs.options import TableFormat, TableOptions, checked
from fempde.inputs.readings import real, require_ordinary
from fempde.inputs.stamps import Origin
from fempde.inputs.tables import read_table


@dataclass(frozen=True, eq=False, init=False)
class Series:
    """A measured input. `times` increase, and `values` has no blanks.

    Args:
        times: In any order. Values at a repeated time are averaged.
        values: One for each time. NaN marks a blank, which is dropped.
        source: What messages call the series.
    """

    times: Array
    values: Array

    def __init__(self, times: ArrayLike, values: ArrayLike, source: str = "the series") -> None:
        t, u = real(times, "times"), real(values, "values")
        if t.ndim != 1 or t.shape != u.shape:
            raise InputError(
                f"{source} needs one value for each time, not shapes {t.shape} and {u.shape}."
            )
        rows = np.flatnonzero(~np.isnan(u))
        require_ordinary(t[rows], rows, "t", source)
        require_ordinary(u[rows], rows, "the value", source)
        distinct, index = np.unique(t[rows], return_inverse=True)
        if len(distinct) < 2:
            raise InputError(f"{source} needs values at two times or more.")
        object.__setattr__(self, "times", distinct)
        object.__setattr__(self, "values", np.bincount(index, u[rows]) / np.bincount(index))


def read_series(
    path: str | Path, column: str, *, origin: Observations | str | None = None, **options: Any
) -> Series:
    """One column of a table, against the table's times.

    Args:
        path: A table, in any form that `Observations.read` takes.
        column: The column's header.
        origin: Where date stamps and clock times are counted from: the readings, or their
            `epoch`. With None they are counted from the table's earliest.
        **options: `columns` (for t), `header`, `decimal`, `time_format`, `timezone`, `window`,
            `missing` and `sheet`, as for `Observations.read`.
    """
    path = Path(path)
    layout = checked(TableOptions, options | {"sensors": {str(column): 0}}, path.name)
    start = origin.time_origin if isinstance(origin, Observations) else Origin.at(origin)
    readings = read_table(path, layout, origin=start)
    readings.require_usable(np.flatnonzero(~np.isnan(readings.values)))
    return Series(readings.times, readings.values, f"{path.name}, column {column!r}")


class SeriesSection(TableFormat):
    """One entry of [series], such as `{ file = "log.csv", column = "T bath" }`."""

    file: ExistingFile
    column: str

    def read(self, origin: Observations | str | None = None) -> Series:
        """The series. `origin` is the readings, or their `epoch`; see `read_series`."""
        return read_series(self.file, self.column, origin=origin, **self.given(TableFormat))
