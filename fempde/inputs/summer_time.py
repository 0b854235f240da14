"""Local stamps that skip an hour in spring and repeat one in autumn."""

from datetime import timedelta
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from fempde.arrays import Indices
from fempde.inputs.column import Column
from fempde.inputs.dates import DAY, HOUR, SECOND, as_datetime

_FAMILIAR = ("Europe/Berlin", "Europe/London", "America/New_York", "Australia/Sydney")
_MOST_SUSPECTS = 200  # a log with more odd hours than this is not regular


def require_steady(moments: Indices, column: Column) -> None:
    """Refuses a regular log that gains or loses an hour just when some zone changes its clocks."""
    distinct = np.unique(moments)
    if len(distinct) < 3:
        return
    gaps = np.diff(distinct)
    step = np.median(gaps)
    suspects = []
    for shift in (1, -1) if step > HOUR else (1,):
        odd = np.abs(gaps - step - shift * HOUR) <= min(2 * step, HOUR / 4)
        suspects += [(distinct[i], distinct[i + 1], shift) for i in np.flatnonzero(odd)]
    # An hour that comes twice holds twice the rows, in whatever order they are.
    hours, counts = np.unique(moments // HOUR, return_counts=True)
    usual = np.quantile(counts, 0.5, method="lower")
    crowded = hours[counts > 1.5 * usual] * HOUR
    suspects += [(start - SECOND, start + HOUR, -1) for start in crowded]
    if not 0 < len(suspects) <= _MOST_SUSPECTS:
        return
    for name in [*_FAMILIAR, *sorted(available_timezones())]:
        zone = ZoneInfo(name)
        for before, after, shift in suspects:
            if _ahead(zone, after) - _ahead(zone, before) == shift * HOUR:
                row = np.argmax(moments == distinct[distinct > before][0])
                column.refuse(
                    column.text(row),
                    f"is where the log {'skips' if shift > 0 else 'repeats'} an hour, as clocks "
                    f'do for summer time. Give its zone, such as timezone = "{name}", or '
                    'timezone = "UTC" if the clock did not change.',
                )


def to_utc(moments: Indices, zone: ZoneInfo, sensors: NDArray[Any], column: Column) -> Indices:
    """Local moments in UTC. In an hour that comes twice, each sensor's rows must be in order."""
    import pandas as pd

    local = pd.DatetimeIndex(moments.astype("datetime64[ns]"))
    one, other = (
        local.tz_localize(zone, ambiguous=np.full(len(local), summer), nonexistent="NaT")
        for summer in (True, False)
    )
    if one.hasnans:
        column.refuse(
            column.text(one.isna().argmax()),
            f'never came in {zone.key}. If the clock ignores summer time, give timezone = "UTC".',
        )
    utc, later = np.sort([one.asi8, other.asi8], axis=0)
    twice = np.flatnonzero(utc != later)
    certain = np.unique(utc[utc == later])
    passes = pd.Series(twice).groupby([*sensors[twice].T, moments[twice] // DAY])
    for _, group in passes:
        rows = group.to_numpy()[:: 1 if moments[0] <= moments[-1] else -1]
        falls = np.flatnonzero(np.diff(moments[rows]) <= 0) + 1
        early, late = (_widest_gap(each[rows], certain) for each in (utc, later))
        if len(falls) == 1:
            second = rows[falls[0] :]
        elif not len(falls) and early != late:  # one pass only: that which fits its neighbours
            second = rows if late < early else rows[:0]
        else:
            column.refuse(
                column.text(rows[0]),
                f"came twice in {zone.key}, and the order of the rows does not show which is "
                "meant. Keep the rows as they were logged, or remove that hour.",
            )
        utc[second] = later[second]
    return utc


def _widest_gap(moments: Indices, others: Indices) -> int:
    """Between these moments and the nearest of the sorted `others` before and after them."""
    place = np.searchsorted(others, moments[0])
    before, after = moments[0] - others[:place][-1:], others[place:][:1] - moments[-1]
    return int(max([0, *before, *after]))


def _ahead(zone: ZoneInfo, moment: int) -> int:
    offset = zone.utcoffset(as_datetime(moment)) or timedelta()
    return offset // timedelta(seconds=1) * SECOND
