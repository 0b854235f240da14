"""The blocks of rows that make one coordinate's variance least, in a linear Gaussian model.

With C the covariance so far and A a candidate's rows, adding it gives C - C A^T S^-1 A C, where
S = I + A C A^T. A sensor that comes or goes changes C by a matrix of low rank, so S is kept up to
date for every candidate at little cost.

A fit then widens the prior along a direction d, which depends on the layout. That adds
C d d^T C/(1 + d^T d - d^T C d) to the covariance.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from fempde.arrays import Array, Mask

type Freeing = Callable[
    [Array], Array
]  # d from the target's covariances, each by (..., coordinate)

MOST_PASSES = 4
SMALL_GAIN = 0.02  # the share of the variance under which a pass of exchanges is the last


def choose(rows: Array, target: int, count: int, clashes: Mask, freeing: Freeing) -> list[int]:
    """Adds the best candidate `count` times, and then exchanges each for the best in turn.

    `rows` is by (candidate, row, coordinate), for a prior and a noise that are standard normal.
    Candidates that clash are not chosen together. Fewer come back if there is no more room.
    """
    layout, variance = _Layout(rows), np.inf

    def add_best() -> float:
        variances = layout.variances(target, freeing)
        variances[clashes[layout.chosen].any(axis=0)] = np.inf
        layout.add(int(variances.argmin()))
        return float(variances.min())

    while len(layout.chosen) < count and not clashes[layout.chosen].any(axis=0).all():
        variance = add_best()
    for _ in range(MOST_PASSES):
        before = variance
        for _ in layout.chosen[:]:
            layout.remove_oldest()
            variance = add_best()
        if variance > (1 - SMALL_GAIN) * before:
            break
    return sorted(layout.chosen)


class _Layout:
    def __init__(self, rows: Array) -> None:
        self.rows, self.chosen = rows, list[int]()
        self.precision = self.covariance = np.eye(rows.shape[-1])
        self.spreads = np.eye(rows.shape[1]) + rows @ rows.mT  # S

    def variances(self, target: int, freeing: Freeing) -> Array:
        """With each candidate added."""
        inverses, column = np.linalg.inv(self.spreads), self.covariance[target]
        columns = (
            column - np.vecmat(np.matvec(inverses, self.rows @ column), self.rows) @ self.covariance
        )
        d = freeing(columns)
        moved = d @ self.covariance
        seen = np.matvec(self.rows, moved)
        inside = np.vecdot(d, moved) - np.vecdot(seen, np.matvec(inverses, seen))
        return columns[:, target] + np.vecdot(columns, d) ** 2 / (1 + np.vecdot(d, d) - inside)

    def add(self, candidate: int) -> None:
        self.spreads -= self._change(candidate)
        self.chosen.append(candidate)
        self._update(candidate, 1)

    def remove_oldest(self) -> None:
        self._update(candidate := self.chosen.pop(0), -1)
        self.spreads += self._change(candidate)

    def _change(self, candidate: int) -> Array:
        """In S, from a candidate that is not in C. This way round nothing cancels."""
        own = self.rows[candidate]
        cross = own @ self.covariance
        lower = np.linalg.cholesky(np.eye(len(own)) + cross @ own.T)
        root = self.rows.reshape(-1, own.shape[1]) @ solve_triangular(lower, cross, lower=True).T
        root = root.reshape(len(self.rows), len(own), -1)
        return root @ root.mT

    def _update(self, candidate: int, sign: int) -> None:
        self.precision = self.precision + sign * self.rows[candidate].T @ self.rows[candidate]
        self.covariance = cho_solve(cho_factor(self.precision), np.eye(len(self.precision)))
