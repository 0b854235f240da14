"""Compiled loops over a sparsity pattern.

A block of vectors has one vector a row, which is the layout that CHOLMOD solves without a copy.
The loops take several vectors at a time, so that they read the pattern once for them all.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numba import njit

from fempde.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the entries of a CSR matrix stand. Matrices on it are plain arrays of entries."""

    starts: Indices
    columns: Indices
    width: int

    @staticmethod
    def of(matrix: sp.csr_array) -> Pattern:
        # Unsigned, so that the loops need no test for negative indices.
        starts, columns = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
        return Pattern(starts, columns, matrix.shape[1])

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def rows(self) -> Indices:
        return np.repeat(np.arange(self.height, dtype=np.int32), np.diff(self.starts))

    def matrix(self, entries: Array) -> sp.csr_array:
        arrays = entries, self.columns.astype(np.int32), self.starts.astype(np.int32)
        return sp.csr_array(arrays, shape=(self.height, self.width))

    def multiply(self, entries: Array, block: Array) -> Array:
        """A x for every vector x along the last axis of `block`."""
        if block.ndim != 2:
            return self.multiply(entries, _flat(block)).reshape(*block.shape[:-1], self.height)
        product = np.empty((len(block), len(self.starts) - 1))
        _multiply(self.starts, self.columns, entries, np.ascontiguousarray(block), product)
        return product

    def multiply_each(self, matrices: Array, block: Array) -> Array:
        """A x for every matrix A and vector x, with shape (matrices, vectors, height)."""
        product = np.empty((len(matrices), len(block), self.height))
        _multiply_each(self.starts, self.columns, matrices, block, product)
        return product

    def multiply_transposed(self, entries: Array, block: Array) -> Array:
        """A^T y for every vector y along the last axis of `block`."""
        flat = _flat(block)
        product = np.zeros((len(flat), self.width))
        _multiply_transposed(self.starts, self.columns, entries, flat, product)
        return product.reshape(*block.shape[:-1], self.width)

    def outer(self, left: Array, right: Array) -> Array:
        """The entries of Sum_k left_k right_k^T that lie on the pattern."""
        entries = np.zeros(len(self.columns))
        _outer(self.starts, self.columns, _flat(left), _flat(right), entries)
        return entries

    def slots(self, dofs: Indices) -> Indices:
        """For each cell, the place among the entries of each pair of its dofs."""
        return _slots(self.starts, self.columns, dofs)


@dataclass(frozen=True)
class FullPattern:
    """A dense matrix, its rows end to end, where a `Pattern` is expected."""

    height: int
    width: int

    @property
    def rows(self) -> Indices:
        return np.repeat(np.arange(self.height), self.width)

    def multiply(self, entries: Array, block: Array) -> Array:
        flat = _flat(block) @ entries.reshape(self.height, self.width).T
        return flat.reshape(*block.shape[:-1], self.height)

    def multiply_transposed(self, entries: Array, block: Array) -> Array:
        flat = _flat(block) @ entries.reshape(self.height, self.width)
        return flat.reshape(*block.shape[:-1], self.width)


def scatter(places: Indices, parts: Array, size: int) -> Array:
    """Sums of `parts` by place, for each leading index of `parts` that `places` lacks."""
    lead = parts.shape[: parts.ndim - places.ndim]
    sums = np.zeros((math.prod(lead), size))
    _scatter(places.ravel(), np.ascontiguousarray(parts).reshape(len(sums), places.size), sums)
    return sums.reshape(*lead, size)


def gather(places: Indices, values: Array) -> Array:
    """values[..., places], without NumPy's copy of the places as 64-bit integers."""
    out = np.empty((math.prod(values.shape[:-1]), places.size))
    _gather(places.ravel(), _flat(values), out)
    return out.reshape(*values.shape[:-1], *places.shape)


def _flat(block: Array) -> Array:
    return np.ascontiguousarray(block).reshape(math.prod(block.shape[:-1]), block.shape[-1])


@njit(inline="always")
def _few_products(
    starts: Indices, columns: Indices, entries: Array, x: Array, out: Array, a: int, count: int
) -> None:
    last = len(x) - 1
    b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
    xa, xb, xc, xd = x[a], x[b], x[c], x[d]
    ya, yb, yc, yd = out[a], out[b], out[c], out[d]
    for i in range(len(starts) - 1):
        sa = sb = sc = sd = 0.0
        for p in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j, entry = columns[p], entries[p]
            sa += entry * xa[j]
            if count > 1:
                sb += entry * xb[j]
                sc += entry * xc[j]
            if count > 3:
                sd += entry * xd[j]
        ya[i] = sa
        if count > 1:
            yb[i], yc[i] = sb, sc
        if count > 3:
            yd[i] = sd


@njit(cache=True, fastmath={"contract"})  # reordering the sums would turn them into slow gathers
def _multiply(starts: Indices, columns: Indices, entries: Array, x: Array, out: Array) -> None:
    for a in range(0, len(x), 4):
        # With the count a constant, the compiler drops the sums that are not needed.
        if len(x) - a == 1:
            _few_products(starts, columns, entries, x, out, a, 1)
        elif len(x) - a < 4:
            _few_products(starts, columns, entries, x, out, a, 3)
        else:
            _few_products(starts, columns, entries, x, out, a, 4)


@njit(cache=True)
def _multiply_each(starts: Indices, columns: Indices, many: Array, x: Array, out: Array) -> None:
    for k in range(len(many)):
        _multiply(starts, columns, many[k], x, out[k])


@njit(cache=True, fastmath=True)
def _multiply_transposed(
    starts: Indices, columns: Indices, entries: Array, y: Array, out: Array
) -> None:
    for k in range(len(y)):
        target = out[k]
        for i in range(len(starts) - 1):
            factor = y[k, i]
            for p in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                target[columns[p]] += entries[p] * factor


@njit(cache=True, fastmath={"contract"})
def _outer(starts: Indices, columns: Indices, left: Array, right: Array, out: Array) -> None:
    last = len(left) - 1
    for a in range(0, len(left), 6):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        e, f = min(a + 4, last), min(a + 5, last)
        xa, xb, xc, xd, xe, xf = right[a], right[b], right[c], right[d], right[e], right[f]
        wb, wc, wd, we, wf = (
            1.0 * (b > a),
            1.0 * (c > b),
            1.0 * (d > c),
            1.0 * (e > d),
            1.0 * (f > e),
        )
        for i in range(len(starts) - 1):
            ya, yb, yc = left[a, i], wb * left[b, i], wc * left[c, i]
            yd, ye, yf = wd * left[d, i], we * left[e, i], wf * left[f, i]
            for p in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                j = columns[p]
                first = out[p] + ya * xa[j] + yb * xb[j] + yc * xc[j]
                out[p] = first + (yd * xd[j] + ye * xe[j] + yf * xf[j])


@njit(cache=True)
def _gather(places: Indices, values: Array, out: Array) -> None:
    for k in range(len(values)):
        for i in range(len(places)):
            out[k, i] = values[k, places[i]]


@njit(cache=True)
def clear(block: Array, places: Indices) -> None:
    for k in range(len(block)):
        for place in places:
            block[k, place] = 0.0


@njit(cache=True)
def _slots(starts: Indices, columns: Indices, dofs: Indices) -> Indices:
    cells, count = dofs.shape
    slots = np.empty((cells, count * count), dtype=np.uint32)
    for cell in range(cells):
        for a in range(count):
            first, end = starts[dofs[cell, a]], starts[dofs[cell, a] + 1]
            for b in range(count):
                slots[cell, a * count + b] = first + np.searchsorted(
                    columns[first:end], dofs[cell, b]
                )
    return slots


@njit(cache=True)
def _scatter(places: Indices, parts: Array, sums: Array) -> None:
    for k in range(len(sums)):
        for i in range(len(places)):
            sums[k, places[i]] += parts[k, i]
