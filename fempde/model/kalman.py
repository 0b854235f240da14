"""Errors that are sums of Markov processes, and the Kalman filter that whitens them.

The readings are in the order of their times, along the last axis of every array. The record is cut
into equal pieces. The boundary's state steps once a piece, and each other error at its readings.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from fempde.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class StateSpace:
    """Reading i sees `rows[row[i]]` times the state of its piece."""

    step: Array
    rows: Array
    row: Indices
    firsts: Indices  # (pieces + 1,): the first reading of each


@dataclass(frozen=True, eq=False)
class Driven:
    """An error that kicks the state once a piece, by `first` and then `later` times white noise."""

    space: StateSpace
    first: Array  # (state, shock)
    later: Array

    @property
    def shocks(self) -> tuple[int, ...]:
        return len(self.space.firsts) - 1, self.first.shape[1]

    def kicks(self, shocks: Array) -> Array:
        """By (copy, piece, state)."""
        kicks = shocks @ self.later.T
        kicks[:, 0] = shocks[:, 0] @ self.first.T
        return kicks

    def __call__(self, shocks: Array) -> Array:
        space = self.space
        return _drive(space.step, space.rows, space.row, space.firsts, self.kicks(shocks))

    def transposed(self, weights: Array) -> Array:
        space = self.space
        pulls = _pull(space.step.T.copy(), space.rows, space.row, space.firsts, weights)
        shocks = pulls @ self.later
        shocks[:, 0] = pulls[:, 0] @ self.first
        return shocks


@dataclass(frozen=True, eq=False)
class Autoregressive:
    """Reading i sees `sd[i]` times the series `series[i]`, which kept `memory[i]` of itself."""

    series: Indices
    memory: Array
    sd: Array

    @property
    def shocks(self) -> tuple[int, ...]:
        return self.sd.shape

    def __call__(self, shocks: Array) -> Array:
        return self.sd * _recur(self.series, self.memory, shocks * np.sqrt(1 - self.memory**2), 1)

    def transposed(self, weights: Array) -> Array:
        return np.sqrt(1 - self.memory**2) * _recur(self.series, self.memory, self.sd * weights, -1)


type Error = Driven | Autoregressive


@dataclass(frozen=True, eq=False)
class Filter:
    """W, the inverse of the Cholesky factor of the covariance of these errors' sum."""

    driven: list[Driven]
    others: list[Autoregressive]

    @property
    def errors(self) -> list[Error]:
        return [*self.driven, *self.others]

    def __call__(self, series: Array) -> Array:
        return _whiten(self.driven[0].space.step, *self._model, *self._gains, series)

    def transposed(self, weights: Array) -> Array:
        back = self.driven[0].space.step.T.copy()
        return _whiten_transposed(back, *self._model, *self._gains, weights)

    def solve(self, series: Array) -> Array:
        """The inverse of the covariance times each series."""
        return self.transposed(self(series))

    @property
    def log_determinant(self) -> float:
        """Half that of the covariance."""
        return float(np.log(self._gains[1]).sum())

    @cached_property
    def _model(self) -> tuple[Array, Indices, Indices, Indices, Array, Array]:
        space, others = self.driven[0].space, self.others
        starts = np.cumsum([len(space.step), *(each.series.max() + 1 for each in others)])
        slots = np.column_stack([start + each.series for start, each in zip(starts, others)])
        memory, sd = (
            np.column_stack([vars(each)[name] for each in others]) for name in ("memory", "sd")
        )
        return space.rows, space.row, space.firsts, slots.astype(np.uint32), memory, sd

    @cached_property
    def _gains(self) -> tuple[Array, Array]:
        first = sum(each.first @ each.first.T for each in self.driven)
        later = sum(each.later @ each.later.T for each in self.driven)
        return _gains(self.driven[0].space.step, *self._model, first, later)


# Inlined, since a callee with fastmath rounds differently when it comes from the cache.
@njit(inline="always")
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@njit(inline="always")
def _add(factor: float, a: Array, to: Array) -> None:
    for j in range(len(a)):
        to[j] += factor * a[j]


@njit(inline="always")
def _advance(step: Array, state: Array, spare: Array) -> None:
    for j in range(len(step)):
        total = 0.0
        for k in range(len(step)):
            total += step[j, k] * state[k]
        spare[j] = total
    for j in range(len(step)):
        state[j] = spare[j]


@njit(cache=True, fastmath=True)
def _gains(
    step: Array,
    rows: Array,
    row: Indices,
    firsts: Indices,
    slots: Indices,
    memory: Array,
    sd: Array,
    first: Array,
    later: Array,
) -> tuple[Array, Array]:
    """The state's covariance with each whitened innovation, and that innovation's sd."""
    own, size = len(step), (int(slots.max()) // 4 + 1) * 4  # whole vector registers
    # Rounding a gain leaves the filter linear and all but optimal, and halves the memory.
    gains, roots, gain = np.empty((len(row), size), np.float32), np.empty(len(row)), np.empty(size)
    covariance, moved = np.zeros((size, size)), np.empty((size, size))
    for j in range(own, size):
        covariance[j, j] = 1
    for piece in range(len(firsts) - 1):
        for _ in range(2):  # step the rows, and transpose
            for j in range(size):
                for k in range(size):
                    moved[j, k] = covariance[j, k] if j >= own else 0.0
                for k in range(own if j < own else 0):
                    factor = step[j, k]
                    for n in range(size if factor else 0):
                        moved[j, n] += factor * covariance[k, n]
            for j in range(size):
                for k in range(size):
                    covariance[j, k] = moved[k, j]
        for j in range(own):
            for k in range(own):
                stepped = (moved[j, k] + moved[k, j]) / 2 + later[j, k]
                covariance[j, k] = stepped if piece else first[j, k]
        for i in range(firsts[piece], firsts[piece + 1]):
            seen, gain[:] = rows[row[i]], 0.0
            for m in range(slots.shape[1]):
                slot, kept = slots[i, m], memory[i, m]
                for j in range(size):
                    covariance[j, slot] *= kept
                    covariance[slot, j] *= kept
                covariance[slot, slot] += 1 - kept * kept
            for j in range(own):
                factor = seen[j]
                for k in range(size):
                    gain[k] += factor * covariance[j, k]
            for m in range(slots.shape[1]):
                _add(sd[i, m], covariance[slots[i, m]], gain)
            variance = _dot(seen, gain)
            for m in range(slots.shape[1]):
                variance += sd[i, m] * gain[slots[i, m]]
            roots[i] = np.sqrt(variance)
            for j in range(size):
                gains[i, j] = gain[j] = gain[j] / roots[i]
            for j in range(size):
                factor = gain[j]
                for k in range(size):
                    covariance[j, k] -= factor * gain[k]
    return gains, roots


@njit(cache=True, fastmath=True)
def _whiten(
    step: Array,
    rows: Array,
    row: Indices,
    firsts: Indices,
    slots: Indices,
    memory: Array,
    sd: Array,
    gains: Array,
    roots: Array,
    series: Array,
) -> Array:
    white, spare = np.empty(series.shape), np.empty(len(step))
    for copy in range(len(series)):
        state = np.zeros(gains.shape[1])
        for piece in range(len(firsts) - 1):
            _advance(step, state, spare)
            for i in range(firsts[piece], firsts[piece + 1]):
                surprise, seen = series[copy, i], row[i]
                for j in range(len(step)):
                    surprise -= rows[seen, j] * state[j]
                for m in range(slots.shape[1]):
                    state[slots[i, m]] *= memory[i, m]
                    surprise -= sd[i, m] * state[slots[i, m]]
                white[copy, i] = surprise = surprise / roots[i]
                for j in range(len(state)):
                    state[j] += surprise * gains[i, j]
    return white


@njit(cache=True, fastmath=True)
def _whiten_transposed(
    back: Array,
    rows: Array,
    row: Indices,
    firsts: Indices,
    slots: Indices,
    memory: Array,
    sd: Array,
    gains: Array,
    roots: Array,
    weights: Array,
) -> Array:
    series, spare = np.empty(weights.shape), np.empty(len(back))
    for copy in range(len(weights)):
        pull = np.zeros(gains.shape[1])
        for piece in range(len(firsts) - 2, -1, -1):
            for i in range(firsts[piece + 1] - 1, firsts[piece] - 1, -1):
                value, seen = weights[copy, i], row[i]
                for j in range(len(pull)):
                    value += gains[i, j] * pull[j]
                series[copy, i] = value = value / roots[i]
                for j in range(len(back)):
                    pull[j] -= value * rows[seen, j]
                for m in range(slots.shape[1]):
                    pull[slots[i, m]] = (pull[slots[i, m]] - value * sd[i, m]) * memory[i, m]
            _advance(back, pull, spare)
    return series


@njit(cache=True, fastmath=True)
def _drive(step: Array, rows: Array, row: Indices, firsts: Indices, kicks: Array) -> Array:
    series, spare = np.empty((len(kicks), len(row))), np.empty(len(step))
    for copy in range(len(kicks)):
        state = np.zeros(len(step))
        for piece in range(len(firsts) - 1):
            _advance(step, state, spare)
            _add(1.0, kicks[copy, piece], state)
            for i in range(firsts[piece], firsts[piece + 1]):
                series[copy, i] = _dot(rows[row[i]], state)
    return series


@njit(cache=True, fastmath=True)
def _pull(back: Array, rows: Array, row: Indices, firsts: Indices, weights: Array) -> Array:
    pulls, spare = np.empty((len(weights), len(firsts) - 1, len(back))), np.empty(len(back))
    for copy in range(len(weights)):
        pull = np.zeros(len(back))
        for piece in range(len(firsts) - 2, -1, -1):
            for i in range(firsts[piece], firsts[piece + 1]):
                _add(weights[copy, i], rows[row[i]], pull)
            for j in range(len(pull)):
                pulls[copy, piece, j] = pull[j]
            _advance(back, pull, spare)
    return pulls


@njit(cache=True, fastmath=True)
def _recur(series: Indices, memory: Array, inputs: Array, way: int) -> Array:
    """Forwards in time if `way` is 1, and the transpose of that if it is -1."""
    values, count = np.empty(inputs.shape), len(series)
    for copy in range(len(inputs)):
        state = np.zeros(series.max() + 1)
        for k in range(count):
            i = k if way > 0 else count - 1 - k
            before, after = (memory[i], 1.0) if way > 0 else (1.0, memory[i])
            values[copy, i] = before * state[series[i]] + inputs[copy, i]
            state[series[i]] = after * values[copy, i]
    return values
