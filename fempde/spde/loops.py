"""Compiled loops of the simulations. A Python call costs as much as a step of 1,000 unknowns."""

import numpy as np
import scipy.sparse as sp
from numba import njit

from fempde.arrays import Array, Indices

type Rows = tuple[Indices, Indices, Array]


def rows_of(matrix: sp.sparray) -> Rows:
    matrix = sp.csr_array(matrix).sorted_indices()
    matrix.eliminate_zeros()
    return matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data


@njit(cache=True)
def fill_normal(generator: np.random.Generator, out: Array) -> None:
    """NumPy's own stream of normals, several times faster than NumPy draws it."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = generator.standard_normal()


@njit(cache=True)
def autoregress(
    generator: np.random.Generator, kept: Array, drift: Array, sd: Array, path: Array
) -> None:
    for n in range(1, len(path)):
        before, after = path[n - 1], path[n]
        for i in range(len(kept)):
            after[i] = kept[i] * before[i] + drift[i] + sd[i] * generator.standard_normal()


@njit(cache=True, fastmath=True, _nrt=False)  # counting references would cost more than the sums
def take_steps(
    explicit: Rows,
    noise: Rows,
    factor: Rows,
    pivots: Array,
    places: Indices,
    work: Array,
    before: Array,
    normals: Array,
    loads: Array,
    after: Array,
) -> None:
    """after[k] = H^-1 (explicit before[k] + noise normals[k] + loads[k]), for each k in turn.

    H = P^T (1 + F^T) D (1 + F) P, with F in `factor`, 1 / D in `pivots` and P in `places`.
    """
    starts, columns, entries = factor
    size = len(places)
    for k in range(len(after)):
        state, normal, result = before[k], normals[k], after[k]
        for i in range(size):
            work[places[i]] = _dot(explicit, i, state) + _dot(noise, i, normal)
        for i in range(loads.shape[1]):
            work[places[i]] += loads[k, i]
        for i in range(size):
            value = work[i]
            p, end = np.uint64(starts[i]), np.uint64(starts[i + 1])
            while p < end:
                work[columns[p]] -= entries[p] * value
                p += np.uint64(1)
        for i in range(size):
            row = np.uint64(size - 1 - i)
            work[row] = work[row] * pivots[row] - _dot(factor, row, work)
        for i in range(size):
            result[i] = work[places[i]]


@njit(inline="always", fastmath=True)
def _dot(matrix: Rows, row: int, x: Array) -> float:
    starts, columns, entries = matrix
    one, two = np.uint64(1), np.uint64(2)
    p, end = np.uint64(starts[np.uint64(row)]), np.uint64(starts[np.uint64(row) + one])
    even = odd = 0.0  # two sums, so that neither waits for the other
    while p + one < end:
        even += entries[p] * x[columns[p]]
        odd += entries[p + one] * x[columns[p + one]]
        p += two
    if p < end:
        even += entries[p] * x[columns[p]]
    return even + odd


@njit(cache=True)
def accumulate_hats(
    mass: Rows, positions: Array, residuals: Array, gram: Array, score: Array
) -> None:
    """Adds h_j(U)^T M h_k(U) and h_j(U)^T R, for hat functions h_j at the whole numbers j.

    `positions` holds U in those units, with one row a step. Values beyond the hats count nothing.
    """
    starts, columns, entries = mass
    last = len(score) - 1
    for n in range(len(positions)):
        u = positions[n]
        for i in range(len(u)):
            if not 0 <= u[i] < last:
                continue
            a = int(u[i])
            s = u[i] - a
            score[a] += (1 - s) * residuals[n, i]
            score[a + 1] += s * residuals[n, i]
            for p in range(starts[i], starts[i + 1]):
                v = u[columns[p]]
                if 0 <= v < last:
                    b = int(v)
                    upper = (v - b) * entries[p]
                    lower = entries[p] - upper
                    gram[a, b] += (1 - s) * lower
                    gram[a, b + 1] += (1 - s) * upper
                    gram[a + 1, b] += s * lower
                    gram[a + 1, b + 1] += s * upper


@njit(cache=True, fastmath=True)
def sum_tabulated(path: Array, starts: Indices, length: int, knots: Array, table: Array) -> Array:
    """Sums of functions of `path` over `length` frames from each start, by (start, node, function).

    They are linear between the equally spaced `knots`, where `table` has them, and zero beyond.
    """
    sums = np.zeros((len(starts), path.shape[1], table.shape[1]))
    density = 1 / (knots[1] - knots[0])
    for block, start in enumerate(starts):
        for i in range(path.shape[1]):
            for frame in range(start, start + length):
                position = (path[frame, i] - knots[0]) * density
                if 0 <= position < len(knots) - 1:
                    knot = int(position)
                    share = position - knot
                    for j in range(table.shape[1]):
                        sums[block, i, j] += table[knot, j] + share * (
                            table[knot + 1, j] - table[knot, j]
                        )
    return sums
