"""Readings as they were given, one an entry, and the checks and sorting that they all need."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fempde.arrays import Array, Indices
from fempde.errors import InputError
from fempde.inputs.files import require_few_enough
from fempde.inputs.messages import counted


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

    @classmethod
    def from_arrays(
        cls, times: ArrayLike, points: ArrayLike, values: ArrayLike, sd: ArrayLike | None
    ) -> Self:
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
            return cls(t, x, u, np.arange(len(u)), spread)
        rows = np.tile(np.arange(len(x)), len(t))
        return cls(np.repeat(t, len(x)), x[rows], u.ravel(), rows, spread)

    def require_places(self, entries: Indices) -> None:
        if not len(entries):
            raise InputError(f"{self.source}: there are no readings.")
        for name, column in zip("txyz", [self.times, *self.points.T]):
            self._require(np.isfinite(column), column, entries, name, "a finite number")

    def _require(self, good: Any, column: Array, entries: Indices, name: str, kind: str) -> None:
        if not good.all() and len(bad := entries[~good[entries]]):
            value = "blank" if np.isnan(column[bad[0]]) else f"{column[bad[0]]:g}"
            raise InputError(
                f"{self.source}, row {self.rows[bad[0]]}: {name} is {value}, but must be {kind}."
            )

    def canonical(self) -> dict[str, Any]:
        """The fields of `Observations`: blanks dropped, and the rest checked and sorted."""
        kept = np.flatnonzero(~np.isnan(self.values))
        self.require_places(kept)
        self._require(np.isfinite(self.values), self.values, kept, "u", "finite or left blank")
        if self.sd is not None:
            self._require((self.sd > 0) & (self.sd < np.inf), self.sd, kept, "sd", "positive")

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
        }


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
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be an array of real numbers.")


def blanks_note(count: int, source: str) -> tuple[str, ...]:
    return (f"Left out {counted(count, 'blank reading')} of {source}.",) if count else ()
