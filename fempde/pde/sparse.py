"""Compiled loops over a sparsity pattern.

A block of vectors has one vector a row, which is the layout that CHOLMOD solves without a copy.
The product takes four vectors at a time, so that it reads the pattern once for all four.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from numba import njit

from fempde.arrays import Array, Indices

STRIP = 64


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the entries of a CSR matrix stand. Matrices on it are plain arrays of entries."""

    starts: Indices
    columns: Indices
    width: int

    @staticmethod
    def of(matrix: sp.csr_array) -> "Pattern":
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
        left, right = _flat(left), _flat(right)
        for first in range(0, len(left), STRIP):
            # Transposed, each entry is one dot product of adjacent numbers.
            strips = (_transposed(block[first : first + STRIP]) for block in (left, right))
            _outer(self.starts, self.columns, *strips, entries)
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


def _flat(block: Array) -> Array:
    return np.ascontiguousarray(block).reshape(math.prod(block.shape[:-1]), block.shape[-1])


@njit(cache=True, fastmath={"contract"})  # reordering the sums would turn them into slow gathers
def _multiply(starts: Indices, columns: Indices, entries: Array, x: Array, out: Array) -> None:
    last = len(x) - 1
    for a in range(0, len(x), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        xa, xb, xc, xd = x[a], x[b], x[c], x[d]
        ya, yb, yc, yd = out[a], out[b], out[c], out[d]
        for i in range(len(starts) - 1):
            sa = sb = sc = sd = 0.0
            for p in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                j, entry = columns[p], entries[p]
                sa, sb = sa + entry * xa[j], sb + entry * xb[j]
                sc, sd = sc + entry * xc[j], sd + entry * xd[j]
            ya[i], yb[i], yc[i], yd[i] = sa, sb, sc, sd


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


@njit(cache=True, fastmath=True)
def _outer(starts: Indices, columns: Indices, left: Array, right: Array, out: Array) -> None:
    for i in range(len(left)):
        row = left[i]
        for p in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            other, dot = right[columns[p]], 0.0
            for k in range(len(row)):
                dot += row[k] * other[k]
            out[p] += dot


@njit(cache=True)
def _transposed(block: Array) -> Array:
    """In tiles that stay in the cache, which NumPy's copy does not do."""
    count, size = block.shape
    out = np.empty((size, count))
    for first in range(0, size, 32):
        tile = out[first : first + 32]
        for k in range(count):
            row = block[k, first : first + 32]
            for i in range(len(row)):
                tile[i, k] = row[i]
    return out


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
