"""An orthonormal basis in time for all that a run can predict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fempde.arrays import Array

RANK_TOLERANCE = 1e-9  # histories are nearly dependent


@dataclass(frozen=True, eq=False)
class TimeBasis:
    """A series is `vectors @ coefficients`, and `reduce` takes amplitudes to coefficients."""

    times: Array
    histories: Callable[[Array], Array]
    vectors: Array  # (time, vector)
    reduce: Array  # (vector, function)

    @staticmethod
    def of(histories: Callable[[Array], Array], times: Array, others: Array) -> "TimeBasis":
        """For the histories, and for other series by (time, series)."""
        own = histories(times)
        every = np.hstack([own, others])
        if every.shape[1] > 1.5 * len(times) and len(times) > 64:  # too many to leave much out
            return TimeBasis(times, histories, np.eye(len(times)), own)
        vectors, strengths, mixtures = np.linalg.svd(every, full_matrices=False)
        rank = np.count_nonzero(strengths > RANK_TOLERANCE * strengths[0])
        reduce = strengths[:rank, None] * mixtures[:rank, : own.shape[1]]
        return TimeBasis(times, histories, np.ascontiguousarray(vectors[:, :rank]), reduce)

    @staticmethod
    def of_delays(times: Array, count: int) -> "TimeBasis":
        """Each of so many histories now, one `delay` ago and two. It has no values."""
        now, last, earlier = np.split(np.eye(3 * count), 3, axis=1)
        basis = TimeBasis(times, np.zeros_like, np.zeros((0, 3 * count)), now)
        vars(basis)["derivatives"] = basis._differences(last, earlier)
        return basis

    @property
    def size(self) -> int:
        return len(self.reduce)

    def coefficients(self, series: Array) -> Array:
        """Of series by (time, series), as (series, vector)."""
        return series.T @ self.vectors

    @cached_property
    def delay(self) -> float:
        """The step of the differences that stand for derivatives."""
        later = self.times[self.times > 0]
        return float(min(np.median(np.diff(later, prepend=0)), np.quantile(later, 1 / 6)) / 8)

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """As `reduce`, for the first and the second derivative in time, from the past alone."""
        past = (np.maximum(self.times - back * self.delay, 0) for back in (1, 2))
        return self._differences(*(self.vectors.T @ self.histories(each) for each in past))

    def _differences(self, last: Array, earlier: Array) -> tuple[Array, Array]:
        now, step = self.reduce, self.delay
        return (3 * now - 4 * last + earlier) / (2 * step), (now - 2 * last + earlier) / step**2
