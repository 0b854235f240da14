"""A table's column of times: numbers as they are, and stamps as seconds since an origin."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, timezone
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from fempde.arrays import Array, Mask
from fempde.errors import InputError
from fempde.inputs import dates, summer_time
from fempde.inputs.column import Column
from fempde.inputs.dates import DAY, SECOND, Moments
from fempde.inputs.messages import shown
from fempde.inputs.numerals import read_numbers
from fempde.inputs.options import TableFormat
from fempde.inputs.units import split_unit

# A spreadsheet counts days from 30 December 1899.
_SERIAL_1970, _SERIAL_2000, _SERIAL_2058 = 25_569, 36_526, 58_000
_LONGEST_SERIAL_LOG = 1000  # days

# Dates without separators, by their number of digits. The first are read, the others asked about.
_COMPACT = re.compile(r"(19[5-9]|20\d)\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d([0-5]\d([0-5]\d)?)?)?")
_OTHER_COMPACT = {
    8: ["%d%m%Y", "%m%d%Y"],
    10: ["%y%m%d%H%M"],
    12: ["%y%m%d%H%M%S", "%d%m%Y%H%M", "%m%d%Y%H%M"],
    14: ["%d%m%Y%H%M%S", "%m%d%Y%H%M%S"],
    17: ["%Y%m%d%H%M%S%f"],
}
_SAMPLE = 200  # times that are enough to tell dates from a counter


@dataclass(frozen=True)
class Origin:
    """The stamp of t = 0 in the readings: ISO text where its date is clear, and otherwise a time
    of day or the table's own spelling. None if the readings' times are plain numbers."""

    stamp: str | None

    @staticmethod
    def at(epoch: str | None) -> Origin | None:
        return None if epoch is None else Origin(epoch)


@dataclass(frozen=True, eq=False)
class Times:
    """`values` is NaN for blanks, and `inside` is False outside the window."""

    values: Array
    inside: Mask
    epoch: str | None = None
    first_stamp: str | None = None


def read_times(
    column: Column, options: TableFormat, origin: Origin | None, mark: str, sensors: NDArray[Any]
) -> Times:
    """The times of a column whose decimal mark is `mark`. A sensor's rows of `sensors` agree."""
    if not (column.is_text and (options.stamp_pattern or holds_stamps(column))):
        numbers = read_numbers(column, mark, options.decimal)
        spell = _spelling_as_dates(numbers, column, options.time_format)
        if spell is None:
            if options.timezone:
                raise InputError(f"{column.source}: timezone needs dates, but t is a number.")
            return Times(numbers, within(numbers, options.window, column.source))
        distinct, codes = np.unique(numbers, return_inverse=True)
        texts = np.array([spell(n) if np.isfinite(n) else "" for n in distinct], dtype=object)
        column = replace(column, cells=texts[codes])
        if options.window:
            ends = (spell(float(end)) if _is_finite_number(end) else end for end in options.window)
            options = options.model_copy(update={"window": tuple(ends)})
    return _from_stamps(column, options, origin, sensors)


def holds_stamps(column: Column) -> bool:
    texts = column.distinct[0] if column.is_text else []
    return dates.looks_like_stamp(next(filter(None, texts), ""))


def within(times: Array, window: tuple[float | str, float | str] | None, source: str) -> Mask:
    """Which plain times a window keeps, its ends included. Blank ones stay, to be named later."""
    if window is None:
        return np.ones(times.shape, dtype=bool)
    try:
        first, last = map(float, window)
    except ValueError:
        raise InputError(
            f"{source}: the times are numbers, so window must be too, not {shown(list(window))}."
        ) from None
    slack = 1e-14 * np.abs(times)  # 3 * 0.1 belongs to [0, 0.3]
    inside = (times + slack >= first) & (times - slack <= last)
    if not inside.any():
        span = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf)
        _refuse_window(source, *(f"{end:g}" for end in span))
    return inside | np.isnan(times)


def _refuse_window(source: str, first: str, last: str) -> NoReturn:
    raise InputError(f"{source}: no time is in the window. They run from {first} to {last}.")


def _is_finite_number(end: float | str) -> bool:
    return bool(re.fullmatch(r"\d+\.?\d*", end)) if isinstance(end, str) else bool(np.isfinite(end))


def _spelling_as_dates(
    numbers: Array, column: Column, time_format: str | None
) -> Callable[[float], str] | None:
    """How to write the numbers as stamps, if they stand for dates."""
    distinct = np.unique(numbers[np.isfinite(numbers)])
    name, unit = split_unit(column.name)
    if time_format == "serial":
        return _serial_stamp
    if time_format or unit or not len(distinct):
        return None
    place = f"{column.source}, row {column.rows[np.argmax(numbers == distinct[0])]}"
    latest = min(distinct[0] + _LONGEST_SERIAL_LOG, _SERIAL_2058)
    if _SERIAL_2000 <= distinct[0] <= distinct[-1] < latest and name not in ("t", "seconds"):
        raise InputError(
            f"{place}: {distinct[0]} may be a spreadsheet's date, in days. "
            'Give time_format = "serial" or "number" in [data].'
        )
    sample = [f"{n:.0f}" for n in np.floor(distinct[:: len(distinct) // _SAMPLE + 1])]
    digits = len(sample[-1])
    is_whole = digits >= 14 or not np.any(distinct % 1)
    fitting = np.mean([bool(_COMPACT.fullmatch(text)) for text in sample]) if is_whole else 0
    if fitting == 1:
        return _compact_stamp
    patterns = ["%Y%m%d%H%M%S"[: digits - 2]] if fitting > 0.5 else []
    # Within 100 of each other, any numbers may happen to look like a date.
    if is_whole and distinct[-1] - distinct[0] > 100:
        others = _OTHER_COMPACT.get(digits + (digits < 14 and digits % 2), [])
        patterns += [pattern for pattern in others if dates.all_fit(sample, pattern)]
    if patterns:
        raise InputError(
            f"{place}: {sample[0]} may be a date. "
            f'Give time_format = "{patterns[0]}" or "number" in [data].'
        )
    return None


def _serial_stamp(days: float) -> str:
    milliseconds = np.clip(round((days - _SERIAL_1970) * 86_400_000, 0), -1e15, 1e15)
    return str(np.datetime64(int(milliseconds), "ms"))


def _compact_stamp(number: float) -> str:
    digits, _, fraction = np.format_float_positional(number, trim="-").partition(".")
    return f"{digits[:8]}T{digits[8:].ljust(6, '0')}" + (f".{fraction}" if fraction else "")


def _from_stamps(
    column: Column, options: TableFormat, origin: Origin | None, sensors: NDArray[Any]
) -> Times:
    if origin is not None and origin.stamp is None:
        raise InputError(
            f"{column.source} has dates or clock times, but the readings' times are numbers. "
            "Give its times as numbers too."
        )
    texts, codes = column.distinct
    filled = np.array([bool(text) for text in texts], dtype=bool)[codes]
    if not filled.any():
        return Times(np.full(len(codes), np.nan), ~filled)
    pattern, column = options.stamp_pattern, column.where(filled)
    stamps = dates.parse(column, pattern)
    moments = stamps.nanoseconds[column.distinct[1]]
    zone = ZoneInfo(options.timezone) if options.timezone else None
    if zone and not stamps.is_dated:
        column.refuse(column.text(0), f"has no clear date, which timezone needs. {dates.ORDER}")
    if zone and stamps.offset is None:
        moments = summer_time.to_utc(moments, zone, sensors[filled], column)

    def locate(text: str, role: str) -> int:
        moment, offset = dates.locate(text, stamps, column, pattern, role)
        is_zoned = zone is not None or stamps.offset is not None
        is_end = role == "window"
        if (offset is not None) != is_zoned and not (is_end and is_zoned):
            raise InputError(
                f"{column.source}: of its stamps and {role} {shown(text)}, only one has a time "
                "zone. Give timezone for the table that has none."
            )
        if offset is not None or not is_zoned:
            return moment
        ahead = zone.utcoffset(dates.as_datetime(moment)) if zone else stamps.offset
        return moment - (ahead or timedelta()) // timedelta(seconds=1) * SECOND

    kept = np.ones(len(moments), dtype=bool)
    for end, side in zip(options.window or (), (np.greater_equal, np.less_equal)):
        if isinstance(end, str) or np.isfinite(end):
            text = end if isinstance(end, str) else np.format_float_positional(end, trim="-")
            kept &= side(moments, locate(text, "window"))
    if not kept.any():
        _refuse_window(column.source, column.text(moments.argmin()), column.text(moments.argmax()))
    if stamps.is_dated and stamps.offset is None and zone is None:
        summer_time.require_steady(moments[kept], column.where(kept))

    first = np.flatnonzero(kept)[moments[kept].argmin()]
    zero = (
        locate(origin.stamp, "the readings' start") if origin and origin.stamp else moments[first]
    )
    values, inside = np.full(len(codes), np.nan), ~filled
    values[filled], inside[filled] = (moments - zero) / SECOND, kept
    if stamps.is_dated:
        epoch = _iso(int(zero), zone, stamps)
        return Times(values, inside, epoch, epoch)
    clock = dates.clock_text(int(zero) % DAY if stamps.wraps else int(zero))
    return Times(values, inside, None, clock if stamps.is_clock else column.text(first))


def _iso(moment: int, zone: ZoneInfo | None, stamps: Moments) -> str:
    when = dates.as_datetime(moment)
    if zone or stamps.offset is not None:
        when = when.replace(tzinfo=UTC).astimezone(zone or timezone(stamps.offset or timedelta()))
    return when.isoformat()
