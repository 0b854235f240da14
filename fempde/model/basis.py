"""An orthonormal basis in time for all that a run can predict."""

from collections.abc import Callable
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
    settled: float = 0.0  # the time before which derivatives are taken as zero

    @staticmethod
    def of(histories: Callable[[Array], Array], times: Array, others: Array) -> TimeBasis:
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
    def of_delays(times: Array, count: int, settled: float) -> TimeBasis:
        """Each of so many histories now, one `delay` ago and two. It has no values."""
        now, last, earlier = np.split(np.eye(3 * count), 3, axis=1)
        basis = TimeBasis(times, np.zeros_like, np.zeros((0, 3 * count)), now, settled)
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
        return self._differences(*(self.vectors.T @ self.histories(self.ago(k)) for k in (1, 2)))

    def ago(self, delays: int) -> Array:
        return np.maximum(self.times - delays * self.delay * (self.times >= self.settled), 0)

    def _differences(self, last: Array, earlier: Array) -> tuple[Array, Array]:
        now, step = self.reduce, self.delay
        return (3 * now - 4 * last + earlier) / (2 * step), (now - 2 * last + earlier) / step**2


def _tall_basis(series: Array, own: int) -> tuple[Array, Array]:
    """As by an SVD, which would take three times the work and the memory."""
    upper = triangle(series)
    _, strengths, mixtures = np.linalg.svd(upper)
    kept = strengths > RANK_TOLERANCE * strengths[0]
    vectors = series @ (mixtures[kept].T / strengths[kept])
    lower = np.linalg.cholesky(vectors.T @ vectors)  # the weakest have lost some digits
    return vectors @ np.linalg.inv(lower).T, lower.T * strengths[kept] @ mixtures[kept, :own]


def triangle(matrix: Array) -> Array:
    """R of a tall matrix's QR factorisation, from a few rows at a time, which stay in the cache."""
    upper = matrix[:0]
    for block in np.array_split(matrix, 1 + len(matrix) // ROWS_AT_ONCE):
        stacked = np.vstack([upper, block])
        upper = np.triu(lapack.dgeqrt(min(32, *stacked.shape), stacked)[0][: matrix.shape[1]])
    return upper
