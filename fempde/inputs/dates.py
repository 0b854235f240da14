"""The spellings of dates and clock times."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NoReturn

import numpy as np

from fempde.arrays import Indices
from fempde.errors import InputError
from fempde.inputs.column import Column
from fempde.inputs.messages import shown

SECOND = 10**9  # time is counted in whole nanoseconds, so that differences are exact
HOUR, DAY = 3600 * SECOND, 86_400 * SECOND
ORDER = 'Give its time_format, as in "%d/%m/%Y %H:%M:%S" or "%m/%d/%Y %H:%M:%S".'

_ZERO = datetime(1970, 1, 1)
_YEARS = range(1824, 2117)  # any two of their moments differ by less than 2^63 nanoseconds
_STAMP = re.compile(
    r"(?P<date>[^:]*?)(?:(?:^|[T_ ,]+)(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d))?(?:[.,](?P<fraction>\d+))? ?(?P<half>[AP])?(?(half)\.?M\.?)"
    r" ?(?P<zone>Z|UTC|GMT|(?P<sign>[-+])(?P<east>[01]\d):?(?P<east_minutes>\d\d)?)?)?",
    re.ASCII | re.IGNORECASE,
)
_WITHOUT_COLONS = re.compile(r"^(\d{8}|\d{4}-\d\d-\d\d)[T_ -](\d\d)-?(\d\d)(?:-?(\d\d))?(?![\d:])")
_LOOKS_LIKE_STAMP = re.compile(
    r"\d:\d\d|\d[-/]\w+[-/]\d|\d\.\d\d?\.\d|[a-zA-Z]{3}.*\d{4}|^\d{8}[T_ -]\d{4}"
)
_DAY_FIRST = ["%Y %m %d", "%d %m %Y", "%d %m %y"]
_DATE_FORMATS = [
    *_DAY_FIRST,
    *["%m %d %Y", "%m %d %y", "%y %m %d", "%Y%m%d"],
    *["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d"],
]

type _Refuse = Callable[[str, str], NoReturn]


@dataclass(frozen=True, eq=False)
class Moments:
    """Stamps in nanoseconds. If `is_dated` they count from 1970, in UTC when the stamps state a
    zone, whose first `offset` is then kept. Otherwise only their differences mean anything."""

    nanoseconds: Indices
    is_dated: bool = False
    is_clock: bool = False
    wraps: bool = False  # clock times that pass a midnight
    offset: timedelta | None = None


def looks_like_stamp(text: str) -> bool:
    return len(text) < 60 and bool(_LOOKS_LIKE_STAMP.search(text))


def as_datetime(moment: int) -> datetime:
    return _ZERO + timedelta(microseconds=int(moment) // 1000)


def clock_text(moment: int) -> str:
    minutes, rest = divmod(moment, 60 * SECOND)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{rest // SECOND:02}.{rest % SECOND:09}"
    return text.removesuffix(".000000000")


def all_fit(texts: list[str], pattern: str) -> bool:
    """Whether digits without separators are all recent dates of this pattern."""
    width = len(_ZERO.strftime(pattern.replace("%f", "000")))
    try:
        return all(1950 <= datetime.strptime(t.zfill(width), pattern).year < 2100 for t in texts)
    except ValueError:
        return False


def parse(column: Column, pattern: str | None) -> Moments:
    """The moment of each distinct text of a column that has no blanks."""
    stamps = _parse(column.distinct[0], pattern, column.refuse)
    return _over_midnight(column, stamps) if stamps.is_clock else stamps


def locate(
    text: str, stamps: Moments, column: Column, pattern: str | None, role: str
) -> tuple[int, timedelta | None]:
    """One more stamp, in ISO form or spelled like the column's, on the scale of `stamps`.

    Returns its moment, and its offset from UTC if it states one.
    """

    def refuse(*_: str) -> NoReturn:
        hint = "" if stamps.is_dated or stamps.is_clock else f" Its date is unclear. {ORDER}"
        raise InputError(
            f"{column.source}: {role} {shown(text)} cannot be placed among stamps like "
            f"{shown(column.text(0))}. Spell them alike.{hint}"
        )

    texts, known = column.distinct[0], stamps.nanoseconds
    is_iso = re.match(r"\d{4}-\d\d-\d\d([T ]|$)|\d{8}T|\d+:\d\d:\d\d(\.\d+)?$", text)
    if is_iso or stamps.is_clock:
        alone = _parse([text], None if is_iso else pattern, refuse)
        if (alone.is_dated, alone.is_clock) != (stamps.is_dated, stamps.is_clock):
            refuse()
        moment = int(alone.nanoseconds[0])
        if stamps.is_clock and (stamps.wraps or known.max() < DAY):
            # Of the days on which that time of day falls, the one nearest to the column.
            middle = (int(known.min()) + int(known.max())) // 2
            moment += round((middle - moment) / DAY) * DAY
        return moment, alone.offset
    together = _parse([*texts, text], pattern, refuse)
    shift = int(together.nanoseconds[-1] - together.nanoseconds[0])
    return int(known[0]) + shift, together.offset


def _parse(texts: list[str], pattern: str | None, refuse: _Refuse) -> Moments:
    if pattern:
        return _by_pattern(texts, pattern, refuse)
    examples: dict[str, str] = {}  # each date, with a stamp in which it occurs
    parts, first = [], None
    for text in texts:
        spelled = _WITHOUT_COLONS.sub(_with_colons, text)
        stamp = _STAMP.fullmatch(spelled) if looks_like_stamp(spelled) else None
        if not stamp:
            refuse(text, 'is not a date or a time. Give its time_format, as in "%H:%M:%S".')
        first = first or stamp
        if any(bool(stamp[part]) != bool(first[part]) for part in ("date", "zone")):
            refuse(text, f"differs from {texts[0]!r}: only one has a date or a time zone.")
        examples.setdefault(stamp["date"], text)
        parts.append((stamp["date"], _clock(stamp, text, refuse)))
    assert first is not None
    if not first["date"]:
        return Moments(np.array([clock for _, clock in parts]), is_clock=True)
    days, is_dated = _days(examples, refuse)
    offset = timedelta(minutes=_minutes_east(first)) if first["zone"] else None
    moments = np.array([days[date] * DAY + clock for date, clock in parts])
    return Moments(moments, is_dated, offset=offset)


def _with_colons(found: re.Match[str]) -> str:
    return f"{found[1]} {found[2]}:{found[3]}:{found[4] or '00'}"


def _by_pattern(texts: list[str], pattern: str, refuse: _Refuse) -> Moments:
    import pandas as pd

    # A spreadsheet drops the leading zeros of digits without separators.
    widths = [
        len(_ZERO.strftime(part)) if re.fullmatch("(%[YymdjHMS]){2,}", part) else 0
        for part in pattern.split()
    ]
    padded = [
        " ".join(map(str.zfill, text.split(), widths, strict=True))
        if any(widths) and len(text.split()) == len(widths)
        else text
        for text in texts
    ]
    try:
        stamps = pd.to_datetime(padded, format=pattern, errors="coerce", utc=True)
        moments = stamps.as_unit("ns").asi8
    except (ValueError, re.error) as error:
        refuse(texts[0], f"cannot be read with time_format = {pattern!r}: {error}")
    if stamps.hasnans:
        refuse(texts[stamps.isna().argmax()], f"does not fit time_format = {pattern!r}.")
    if not re.search("%[djmbBYy]", pattern):
        return Moments(moments % DAY, is_clock=True)
    offset = timedelta() if re.search("%[zZ]", pattern) else None
    return Moments(moments, bool(re.search("%[Yy]", pattern)), offset=offset)


def _minutes_east(stamp: re.Match[str]) -> int:
    minutes = 60 * int(stamp["east"] or 0) + int(stamp["east_minutes"] or 0)
    return -minutes if stamp["sign"] == "-" else minutes


def _clock(stamp: re.Match[str], text: str, refuse: _Refuse) -> int:
    hours, minutes, seconds = (
        int(part or 0) for part in stamp.group("hours", "minutes", "seconds")
    )
    if stamp["fraction"] and not stamp["seconds"]:
        hours, minutes, seconds = 0, hours, minutes
    elif not (stamp["seconds"] or stamp["date"] or stamp["half"]):
        refuse(text, 'could be hours or minutes. Give time_format = "%H:%M" or "%M:%S" in [data].')
    if hours > (12 if stamp["half"] else 24 if stamp["date"] else hours):
        refuse(text, "is not a time of day.")
    if stamp["half"]:
        hours = hours % 12 + 12 * (stamp["half"].upper() == "P")
    nanoseconds = int((stamp["fraction"] or "")[:9].ljust(9, "0"))
    return (3600 * hours + 60 * (minutes - _minutes_east(stamp)) + seconds) * SECOND + nanoseconds


def _days(examples: dict[str, str], refuse: _Refuse) -> tuple[dict[str, int], bool]:
    """Each date's day since 1970, and whether that is the only way to read them.

    The order of day and month may stay open as long as it does not change their differences.
    """
    dotted = all(re.fullmatch(r"\d+\.\d+\.\d+", date) for date in examples)
    readings: set[tuple[int, ...]] = set()
    most_read = 0
    for pattern in _DAY_FIRST if dotted else _DATE_FORMATS:
        days: list[int] = []
        for date in examples:
            try:
                day = datetime.strptime(re.sub(r"[-/., ]+", " ", date), pattern)
            except ValueError:
                break
            if day.year not in _YEARS:
                break
            days.append((day - _ZERO).days)
        most_read = max(most_read, len(days))
        if len(days) == len(examples):
            readings.add(tuple(days))
    texts = list(examples.values())
    if not readings:
        refuse(texts[most_read], "is not a date. Correct it, or give its time_format.")
    if len({tuple(day - each[0] for day in each) for each in readings}) > 1:
        refuse(texts[0], f"could have the day or the month first. {ORDER}")
    return dict(zip(examples, min(readings))), len(readings) == 1


def _over_midnight(column: Column, stamps: Moments) -> Moments:
    """Times without dates, with a day added to those that plainly follow a midnight."""
    texts, codes = column.distinct
    clocks = stamps.nanoseconds.tolist()
    ordered = sorted(clocks)
    if len(clocks) < 2 or ordered[-1] >= DAY:  # more than 24 hours: these are durations
        return stamps
    gap, evening = max((later - sooner, later) for sooner, later in pairwise(ordered))
    if gap > DAY // 2 and clocks[0] >= evening > clocks[-1]:
        next_day = stamps.nanoseconds < evening
        return replace(stamps, nanoseconds=stamps.nanoseconds + DAY * next_day, wraps=True)
    falls = np.diff(stamps.nanoseconds[codes]) < -DAY // 2
    if gap > DAY // 2 or falls.any():
        text = texts[clocks.index(evening if gap > DAY // 2 else ordered[-1])]
        column.refuse(text, "may be on another day than its neighbours. Add the dates.")
    return stamps
