"""From the rows of a table to its entries: one reading a row, or one column a sensor."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.column import Column
from fempde.inputs.files import require_few_enough
from fempde.inputs.header_line import Header
from fempde.inputs.layout import Layout, header_units
from fempde.inputs.messages import listed
from fempde.inputs.numerals import decimal_mark, read_numbers
from fempde.inputs.options import TableOptions
from fempde.inputs.readings import Readings
from fempde.inputs.regions import positions, regions_by_position
from fempde.inputs.stamps import Origin, Times, holds_stamps, read_times

if TYPE_CHECKING:
    import pandas as pd

# What loggers write in place of a reading.
_CODES = np.array([-999, -999.9, -999.99, -9999, -9999.9, -99999, 9999, 99999, -32768, 9.9e37])


def entries(
    frame: pd.DataFrame,
    header: Header,
    options: TableOptions,
    source: str,
    with_values: bool,
    origin: Origin | None,
) -> Readings:
    """The entries of the rows in the window. Stamps count from `origin`, or from the earliest."""
    if frame.empty:
        raise InputError(f"{source}: there are no readings.")
    layout, names = header.layout, header.names
    units = header_units(names, layout, bool(options.sensors), source)
    notes = _unused_note(names, layout, source) if with_values else ()
    columns = {i: _column(frame[i], names[i], source) for i in layout.used}
    mark = options.decimal or decimal_mark(list(columns.values()), header.separator)
    when = _times(columns, layout, options, origin, mark)
    if when.first_stamp:
        units = replace(units, time="s")
        notes += (f"Times in {source} are counted in seconds from {when.first_stamp}.",)
    if unusual := [unit for unit in (units.time, units.length) if unit and unit not in ("s", "m")]:
        notes += (f"Units are not converted: results are in {' and '.join(unusual)}.",)

    # Both by row, then by time column.
    times, inside = (each.reshape(-1, len(frame)).T for each in (when.values, when.inside))
    kept = inside.any(axis=1)
    numbers = {
        key: read_numbers(columns[i].where(kept), mark, options.decimal)
        for key, i in layout.others.items()
    }
    filled = ~np.logical_and.reduce([np.isnan(c) for c in (*times[kept].T, *numbers.values())])
    times, inside, rows = (each[kept][filled] for each in (times, inside, frame.index.to_numpy()))
    numbers = {key: column[filled] for key, column in numbers.items()}
    for key in options.sensors or ["sd"]:
        if with_values and key in numbers and np.isnan(numbers[key]).all():
            notes += (f"Column {names[layout.others[key]]!r} of {source} is empty.",)
    if options.sensors:
        require_few_enough(len(numbers) * len(rows), "readings", source)
        clocks = sorted(set(layout.own_times.values()))
        own = [clocks.index(layout.own_times[key]) if clocks else 0 for key in numbers]
        row, sensor = np.nonzero(inside[:, own])
        places = list(options.sensors.values())
        points = positions(places)
        readings = Readings(
            times[:, own][row, sensor],
            np.array(points)[sensor],
            np.column_stack(list(numbers.values()))[row, sensor],
            rows[row],
            names=dict(zip(points, options.sensors)),
            regions=regions_by_position(places),
        )
    else:
        sd = numbers.get("sd")
        readings = Readings(
            times[:, 0],
            np.column_stack([numbers[axis] for axis in "xyz" if axis in numbers]),
            numbers.get("u", np.zeros(len(rows))),
            rows,
            None if sd is None or np.isnan(sd).all() else sd,
        )
    values = readings.values
    return replace(
        readings,
        values=_without_codes(values, readings.rows, options.missing, source)
        if with_values
        else values,
        source=source,
        notes=notes,
        units=units,
        epoch=when.epoch,
        first_stamp=when.first_stamp,
    )


def _times(
    columns: dict[int, Column],
    layout: Layout,
    options: TableOptions,
    origin: Origin | None,
    mark: str,
) -> Times:
    """The times of the rows. Repeated time columns follow one another."""
    *days, clock = (columns[i] for i in layout.time)
    if layout.own_times:
        parts = [columns[i] for i in sorted(set(layout.own_times.values()))]
        cells = np.concatenate([part.cells for part in parts])
        sensors = np.repeat(np.arange(len(parts)), len(clock.rows))[:, None]
        clock = replace(clock, cells=cells, rows=np.tile(clock.rows, len(parts)))
    else:
        axes = [] if options.sensors else [i for key, i in layout.others.items() if key in "xyz"]
        sensors = np.column_stack([np.zeros(len(clock.rows)), *(columns[i].cells for i in axes)])
    if days and clock.is_text and (options.stamp_pattern or holds_stamps(clock)):
        return read_times(_joined(days[0], clock), options, origin, mark, sensors)
    times = read_times(clock, options, origin, mark, sensors)
    # Beside dates, numbers are times only if they run on from one day to the next.
    if days and ((options.columns and options.columns.t) or _restart(times.values, days[0])):
        raise InputError(
            f"{clock.source}: column {clock.name!r} must hold times of day, as 14:30:00. For "
            'another spelling, give that of both columns, as in time_format = "%Y-%m-%d %H%M".'
        )
    return times


def _restart(times: Array, days: Column) -> bool:
    """Whether the times of one day fail to go on from those of the day before it in the file."""
    import pandas as pd

    known = ~np.isnan(times)
    by_day = pd.Series(times[known]).groupby(days.cells[known], sort=False)
    first, last, low, high = by_day.agg(["first", "last", "min", "max"]).to_numpy().T
    rise, fall = np.all(low[1:] > high[:-1]), np.all(high[1:] < low[:-1])
    return not (rise or (fall and np.all(last <= first)))


def _column(cells: pd.Series, name: str, source: str) -> Column:
    if cells.dtype.kind in "iuf":
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        values = cells.astype(str).to_numpy(object, na_value="")
    return Column(name, values, cells.index.to_numpy(), source)


def _joined(dates: Column, clock: Column) -> Column:
    # A workbook holds a date as its midnight.
    days = [re.sub(r"([T ]00:00:00|\.0)$", "", str(cell).strip()) for cell in dates.cells]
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
