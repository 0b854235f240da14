"""Date stamps and clock times, as seconds since the earliest."""

import re
from datetime import datetime
from itertools import pairwise

import numpy as np

from fempde.arrays import Array
from fempde.errors import InputError
from fempde.inputs.column import Column
from fempde.inputs.layout import split_unit

_SECOND = 10**9  # time is counted in whole nanoseconds, so that differences are exact
_DAY = 86_400 * _SECOND

_STAMP = re.compile(
    r"(?P<date>[^:]*?)(?:(?:^|[T_ ,]+)(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d))?(?:[.,](?P<fraction>\d+))? ?(?P<half>[AP])?(?(half)\.?M\.?)"
    r" ?(?P<zone>Z|UTC|GMT|(?P<sign>[-+])(?P<east>\d\d):?(?P<east_minutes>\d\d)?)?)?",
    re.ASCII | re.IGNORECASE,
)
_LOOKS_LIKE_STAMP = re.compile(r"\d:\d\d|\d[-/]\w+[-/]\d|\d\.\d\d?\.\d|[a-zA-Z]{3}.*\d{4}")
_DAY_FIRST = ["%Y %m %d", "%d %m %Y", "%d %m %y"]
_DATE_FORMATS = [
    *_DAY_FIRST,
    *["%m %d %Y", "%m %d %y", "%y %m %d", "%Y%m%d"],
    *["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d"],
]


def looks_like_stamp(text: str) -> bool:
    return len(text) < 60 and bool(_LOOKS_LIKE_STAMP.search(text))


def holds_stamps(column: Column) -> bool:
    texts = column.distinct[0] if column.is_text else []
    return looks_like_stamp(next(filter(None, texts), ""))


def read_stamps(column: Column, time_format: str | None) -> tuple[Array, str]:
    """Seconds since the earliest stamp, with NaN for blanks, and that stamp."""
    texts, codes = column.distinct
    filled = list(filter(None, texts))
    moments = _by_format(column, filled, time_format) if time_format else _parse(column, filled)
    earliest = min(moments, default=0)
    seconds = {text: (moment - earliest) / _SECOND for text, moment in zip(filled, moments)}
    first = filled[moments.index(earliest)] if filled else ""
    return np.array([seconds.get(text, np.nan) for text in texts])[codes], first


def from_serial_dates(times: Array, column: Column, time_format: str | None) -> Array:
    """Numeric times as they are, unless they are a spreadsheet's dates: days since 1900."""
    earliest, latest = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=0)
    if time_format == "serial":
        return np.round((times - earliest) * 86_400, 3)
    name, unit = split_unit(column.name)
    is_recent = 36_526 <= earliest <= latest < min(earliest + 1000, 58_000)  # from the year 2000
    if is_recent and not (time_format or unit or name in ("t", "seconds")):
        raise InputError(
            f"{column.source}, row {column.rows[np.nanargmin(times)]}: {earliest} may be a "
            'spreadsheet\'s date, in days. Give time_format = "serial" or "number" in [data].'
        )
    return times


def _by_format(column: Column, texts: list[str], time_format: str) -> list[int]:
    import pandas as pd

    try:
        stamps = pd.to_datetime(texts, format=time_format, errors="coerce", utc=True)
        moments = stamps.as_unit("ns").asi8.tolist()
    except (ValueError, re.error) as error:
        column.refuse(texts[0], f"cannot be read with time_format = {time_format!r}: {error}")
    if stamps.hasnans:
        column.refuse(texts[stamps.isna().argmax()], f"does not fit time_format = {time_format!r}.")
    is_clock = re.search("%[HI]", time_format) and not re.search("%[dj]", time_format)
    return _over_midnight(column, texts, [m % _DAY for m in moments]) if is_clock else moments


def _parse(column: Column, texts: list[str]) -> list[int]:
    dates: dict[str, str] = {}  # each with a stamp in which it occurs
    parts, kind = [], None
    for text in texts:
        stamp = _STAMP.fullmatch(text) if len(text) < 60 else None
        if not stamp or not looks_like_stamp(text):
            column.refuse(text, 'is not a date or a time. Give its time_format, as in "%H:%M:%S".')
        kind = kind or (bool(stamp["date"]), bool(stamp["zone"]))
        if kind != (bool(stamp["date"]), bool(stamp["zone"])):
            column.refuse(text, f"differs from {texts[0]!r}: only one has a date or a time zone.")
        dates.setdefault(stamp["date"], text)
        parts.append((stamp["date"], _clock(column, stamp)))
    if "" in dates:
        return _over_midnight(column, texts, [clock for _, clock in parts])
    days = _days(column, dates)
    return [days[date] * _DAY + clock for date, clock in parts]


def _clock(column: Column, stamp: re.Match[str]) -> int:
    hours, minutes, seconds, east, east_minutes = (
        int(part or 0)
        for part in stamp.group("hours", "minutes", "seconds", "east", "east_minutes")
    )
    if stamp["fraction"] and not stamp["seconds"]:
        hours, minutes, seconds = 0, hours, minutes
    elif not (stamp["seconds"] or stamp["date"] or stamp["half"]):
        column.refuse(
            stamp[0], 'could be hours or minutes. Give time_format = "%H:%M" or "%M:%S" in [data].'
        )
    if hours > (12 if stamp["half"] else 24 if stamp["date"] else hours):
        column.refuse(stamp[0], "is not a time of day.")
    if stamp["half"]:
        hours = hours % 12 + 12 * (stamp["half"].upper() == "P")
    minutes -= (60 * east + east_minutes) * (-1 if stamp["sign"] == "-" else 1)
    nanoseconds = int((stamp["fraction"] or "")[:9].ljust(9, "0"))
    return (3600 * hours + 60 * minutes + seconds) * _SECOND + nanoseconds


def _days(column: Column, dates: dict[str, str]) -> dict[str, int]:
    """Days since the first date. The order of day and month matters only if it changes them."""
    dotted = all(re.fullmatch(r"\d+\.\d+\.\d+", date) for date in dates)
    counts: set[tuple[int, ...]] = set()
    most_read = 0
    for pattern in _DAY_FIRST if dotted else _DATE_FORMATS:
        days: list[int] = []
        try:
            for date in dates:
                words = re.sub(r"[-/., ]+", " ", date)
                days.append(datetime.strptime(words, pattern).toordinal())
        except ValueError:
            most_read = max(most_read, len(days))
        else:
            counts.add(tuple(day - days[0] for day in days))
    examples = list(dates.values())
    if not counts:
        column.refuse(examples[most_read], "is not a date. Correct it, or give its time_format.")
    if len(counts) > 1:
        column.refuse(
            examples[0],
            "could have the day or the month first. Give time_format in [data], "
            'as in "%d/%m/%Y %H:%M:%S" or "%m/%d/%Y %H:%M:%S".',
        )
    return dict(zip(dates, counts.pop()))


def _over_midnight(column: Column, texts: list[str], clocks: list[int]) -> list[int]:
    """Times without dates, with a day added to those that plainly follow a midnight."""
    ordered = sorted(clocks)
    if len(clocks) < 2 or ordered[-1] >= _DAY:  # more than 24 hours: these are durations
        return clocks
    gap, evening = max((later - sooner, later) for sooner, later in pairwise(ordered))
    if gap > _DAY // 2 and clocks[0] >= evening > clocks[-1]:
        return [clock if clock >= evening else clock + _DAY for clock in clocks]
    all_texts, codes = column.distinct
    by_text = dict(zip(texts, clocks))
    by_row = np.array([by_text.get(text, -1) for text in all_texts])[codes]
    falls = np.diff(by_row[by_row >= 0]) < -_DAY // 2
    if gap > _DAY // 2 or falls.any():
        text = texts[clocks.index(evening if gap > _DAY // 2 else ordered[-1])]
        column.refuse(text, "may be on another day than its neighbours. Add the dates.")
    return clocks
