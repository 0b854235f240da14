"""From the rows of a table to its entries: one reading a row, or one column a sensor."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.column import Column
from fempde.inputs.files import require_few_enough
from fempde.inputs.header_line import Header
from fempde.inputs.layout import Layout, check_units
from fempde.inputs.messages import listed
from fempde.inputs.numerals import read_numbers
from fempde.inputs.options import TableOptions
from fempde.inputs.readings import Readings
from fempde.inputs.stamps import from_serial_dates, holds_stamps, read_stamps

if TYPE_CHECKING:
    import pandas as pd

# What loggers write in place of a reading.
_CODES = np.array([-999, -999.9, -999.99, -9999, -9999.9, -99999, 9999, 99999, -32768, 9.9e37])


def entries(
    frame: pd.DataFrame, header: Header, options: TableOptions, source: str, with_values: bool
) -> Readings:
    layout, rows = header.layout, frame.index.to_numpy()
    notes = check_units(header.names, layout, bool(options.sensors), source)
    if with_values:
        notes += _unused_note(header.names, layout, source)
    *dates, clock = (_column(frame[i], header.names[i], source) for i in layout.time)
    others = [_column(frame[i], header.names[i], source) for i in layout.others.values()]
    pattern = options.time_format if "%" in (options.time_format or "") else None
    if clock.is_text and (pattern or holds_stamps(clock)):
        times, first = read_stamps(_joined(dates[0], clock) if dates else clock, pattern)
        notes += (f"Times in {source} are counted in seconds from {first}.",)
        numbers = read_numbers(others, options.decimal, header.separator)
    elif dates and options.columns and options.columns.t:
        raise InputError(f"{source}: column {clock.name!r} must hold times of day, as 14:30:00.")
    else:
        times, *numbers = read_numbers([clock, *others], options.decimal, header.separator)
        times = from_serial_dates(times, clock, options.time_format)

    filled = ~np.logical_and.reduce([np.isnan(column) for column in (times, *numbers)])
    times, rows = times[filled], rows[filled]
    columns = {key: column[filled] for key, column in zip(layout.others, numbers)}
    for key in options.sensors or ["sd"]:
        if with_values and key in columns and np.isnan(columns[key]).all():
            notes += (f"Column {header.names[layout.others[key]]!r} of {source} is empty.",)
    if options.sensors:
        count = len(options.sensors)
        require_few_enough(count * len(times), "readings", source)
        points = np.tile(list(options.sensors.values()), (len(times), 1))
        times, rows = np.repeat(times, count), np.repeat(rows, count)
        values, sd = np.column_stack(list(columns.values())).ravel(), None
    else:
        points = np.column_stack([columns[axis] for axis in "xyz" if axis in columns])
        values, sd = columns.get("u", np.zeros(len(times))), columns.get("sd")
        sd = None if sd is None or np.isnan(sd).all() else sd
    if with_values:
        values = _without_codes(values, rows, options.missing, source)
    names = {place: name for name, place in options.sensors.items()} if options.sensors else None
    return Readings(times, points, values, rows, sd, source, notes, names)


def _column(cells: pd.Series, name: str, source: str) -> Column:
    if cells.dtype.kind in "iuf":
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        values = cells.astype(str).to_numpy(object, na_value="")
    return Column(name, values, cells.index.to_numpy(), source)


def _joined(dates: Column, clock: Column) -> Column:
    # A workbook holds a date as its midnight.
    days = [str(cell).strip().removesuffix("T00:00:00") for cell in dates.cells]
    cells = [
        f"{day} {time.strip()}" if time.strip() else "" for day, time in zip(days, clock.cells)
    ]
    return replace(clock, cells=np.array(cells, dtype=object))


def _unused_note(names: list[str], layout: Layout, source: str) -> tuple[str, ...]:
    unused = [repr(name) for i, name in enumerate(names) if name and i not in layout.used]
    return (f"Columns of {source} that are not used: {listed(unused)}.",) if unused else ()


def _without_codes(
    values: Array, rows: Indices, missing: tuple[float, ...] | None, source: str
) -> Array:
    if missing is not None:
        return np.where(np.isin(values, missing), np.nan, values)
    coded = np.isin(values, _CODES)
    if coded.any():
        code, rest = values[coded.argmax()], values[~coded & ~np.isnan(values)]
        if len(rest) and np.abs(rest - code).min() > abs(code) / 2:
            raise InputError(
                f"{source}, row {rows[coded.argmax()]}: {code:g} looks like a code for a missing "
                f"reading. Give missing = [{code:g}] in [data], or missing = [] if it is real."
            )
    return values
