"""An orthonormal basis in time for all that a run can predict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from fempde.arrays import Array

RANK_TOLERANCE = 1e-9  # histories are nearly dependent
TALL = 8  # times as many rows as columns, from which a triangle stands in for a matrix
ROWS_AT_ONCE = 4096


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
        if len(times) > TALL * every.shape[1]:
            return TimeBasis(times, histories, *_tall_basis(every, own.shape[1]))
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


def _tall_basis(series: Array, own: int) -> tuple[Array, Array]:
    """As by an SVD, which would take three times the work and the memory."""
    upper = triangle(np.array_split(series, 1 + len(series) // ROWS_AT_ONCE))
    _, strengths, mixtures = np.linalg.svd(upper)
    kept = strengths > RANK_TOLERANCE * strengths[0]
    vectors = series @ (mixtures[kept].T / strengths[kept])
    lower = np.linalg.cholesky(vectors.T @ vectors)  # the weakest have lost some digits
    return vectors @ np.linalg.inv(lower).T, lower.T * strengths[kept] @ mixtures[kept, :own]


def triangle(blocks: Iterable[Array]) -> Array:
    """R of the QR factorisation of these blocks of rows, one under another."""
    upper = None
    for block in blocks:
        stacked = block if upper is None else np.vstack([upper, block])
        upper = np.triu(lapack.dgeqrt(min(32, *stacked.shape), stacked)[0][: stacked.shape[1]])
    assert upper is not None
    return upper
