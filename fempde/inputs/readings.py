"""Readings as they were given, one an entry, and the checks and sorting that they all need."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.fields import LARGEST
from fempde.inputs.files import require_few_enough
from fempde.inputs.messages import counted
from fempde.inputs.regions import place, positions, regions_by_position
from fempde.inputs.units import Units


@dataclass(frozen=True, eq=False)
class Readings:
    """NaN stands for a blank. `rows` holds the row to name in a message about each entry."""

    times: Array
    points: Array
    values: Array
    rows: Indices
    sd: Array | None = None
    source: str = "the readings"
    notes: tuple[str, ...] = ()
    names: dict[tuple[float, ...], str] | None = None  # of the sensors, by position
    regions: dict[tuple[float, ...], str] = field(default_factory=dict)  # by their placeholders
    units: Units = field(default_factory=Units)
    epoch: str | None = None
    first_stamp: str | None = None

    @classmethod
    def from_arrays(
        cls, times: ArrayLike, points: ArrayLike, values: ArrayLike, sd: ArrayLike | None
    ) -> Self:
        regions = {}
        if isinstance(points, list | tuple) and any(isinstance(each, str) for each in points):
            try:
                places = [place(each) for each in points]
            except ValueError as error:
                raise InputError(f"points: {error}") from None
            if np.ndim(values) == 1 and len(places) > 1:  # one entry a reading
                distinct = list(dict.fromkeys(places))
                position = dict(zip(distinct, positions(distinct)))
                points, regions = [position[each] for each in places], regions_by_position(distinct)
            else:
                points, regions = positions(places), regions_by_position(places)
                values = real(values, "values").reshape(-1, 1) if np.ndim(values) == 1 else values
        t, x, u = real(times, "times"), real(points, "points"), real(values, "values")
        x = x[:, None] if x.ndim == 1 else x
        if t.ndim != 1 or x.ndim != 2 or not 1 <= x.shape[1] <= 3:
            raise InputError(
                "times must have shape (N,), and points (N,) or (N, d) with d up to 3, "
                f"not {t.shape} and {x.shape}."
            )
        if u.shape != (len(t), len(x)) and not u.shape == t.shape == (len(x),):
            raise InputError(
                f"With {len(t)} times and {len(x)} points, values cannot have shape {u.shape}. "
                "Give one entry of each for every reading, or values of shape (times, points)."
            )
        require_few_enough(u.size, "readings", "the readings")
        spread = None if sd is None else real(sd, "sd")
        if spread is not None:
            try:
                spread = np.broadcast_to(spread, u.shape).ravel()
            except ValueError:
                raise InputError(f"sd has shape {spread.shape}, but values {u.shape}.") from None
        if u.ndim == 1:
            return cls(t, x, u, np.arange(len(u)), spread, regions=regions)
        rows = np.tile(np.arange(len(x)), len(t))
        return cls(np.repeat(t, len(x)), x[rows], u.ravel(), rows, spread, regions=regions)

    def require_usable(self, entries: Indices) -> None:
        """Refuses these entries unless each has a time, a position and a value of sound size."""
        if not len(entries):
            raise InputError(f"{self.source}: there are no readings.")
        rows = self.rows[entries]
        for name, column in [*zip("txyz", [self.times, *self.points.T]), ("u", self.values)]:
            require_ordinary(column[entries], rows, name, self.source)
        if self.sd is not None:
            require_ordinary(self.sd[entries], rows, "sd", self.source, least=1 / LARGEST)

    def canonical(self) -> dict[str, Any]:
        """The fields of `Observations`: blanks dropped, and the rest checked and sorted."""
        kept = np.flatnonzero(~np.isnan(self.values))
        self.require_usable(kept)

        points = self.points[kept] + 0.0  # adding zero turns -0.0 into 0.0
        times, time_index = np.unique(self.times[kept] + 0.0, return_inverse=True)
        first, sensor_index = _distinct_rows(points)
        key = sensor_index * len(times) + time_index
        order = np.argsort(key, kind="stable")
        if np.any(np.diff(key[order]) == 0):
            # Repeats are ordered by value, so that no trace of the rows' order remains.
            ties = [self.values[kept]] if self.sd is None else [self.sd[kept], self.values[kept]]
            order = np.lexsort([*ties, key])

        sensors = points[first]
        return {
            "sensors": sensors,
            "times": times,
            "sensor_index": sensor_index[order].astype(np.int32),
            "time_index": time_index[order].astype(np.int32),
            "values": self.values[kept[order]],
            "sd": None if self.sd is None else self.sd[kept[order]],
            "source": self.source,
            "notes": self.notes + blanks_note(len(self.values) - len(kept), self.source),
            "first_rows": self.rows[kept[first]],
            "sensor_names": self.names and tuple(self.names[tuple(row)] for row in sensors),
            "regions": tuple(self.regions.get(tuple(row)) for row in sensors)
            if self.regions
            else (),
            "units": self.units,
            "epoch": self.epoch,
            "first_stamp": self.first_stamp,
        }


def require_ordinary(
    numbers: Array, rows: Indices, name: str, source: str, least: float = -LARGEST
) -> None:
    """Refuses blanks, and numbers of a size that no instrument gives."""
    good = (numbers >= least) & (numbers <= LARGEST)
    if not good.all():
        bad = good.argmin()
        place = f"{source}, row {rows[bad]}: {name} is"
        if np.isnan(numbers[bad]):
            raise InputError(f"{place} blank, but must be a number.")
        raise InputError(f"{place} {numbers[bad]:g}, but must be from {least:g} to {LARGEST:g}.")


def _distinct_rows(points: Array) -> tuple[Indices, Indices]:
    """The first occurrence of each distinct row, in sorted order, and each row's rank.

    Ranking one axis at a time is many times faster than np.unique(axis=0).
    """
    rank = np.zeros(len(points), dtype=np.int64)
    for axis in points.T:
        levels = np.unique(axis)
        rank = rank * len(levels) + np.searchsorted(levels, axis)
        distinct = np.unique(rank)
        rank = np.searchsorted(distinct, rank)
    first = np.full(len(distinct), len(points))
    np.minimum.at(first, rank, np.arange(len(points)))
    return first, rank


def real(values: ArrayLike, name: str) -> Array:
    """An array of floats, with NaN where a masked array was masked."""
    try:
        if np.asarray(values).dtype.kind not in "cmM":
            return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except TypeError, ValueError:
        pass
    raise InputError(f"{name} must be an array of real numbers.")


def blanks_note(count: int, source: str) -> tuple[str, ...]:
    return (f"Left out {counted(count, 'blank reading')} of {source}.",) if count else ()
