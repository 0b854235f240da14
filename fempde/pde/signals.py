"""Inputs that vary in time, as short sums of a space factor times a piecewise cubic."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit

from fempde.arrays import Array
from fempde.errors import InputError

MOST_PIECES = 200_000
MEMORY = 40.0  # lifetimes, after which nothing is left of a piece
FINEST = 1e-10  # a jump is located to this share of its time

_FIT = (1 - np.cos(np.pi * (np.arange(4) + 0.5) / 4)) / 2
_TO_POWERS = np.linalg.inv(np.vander(_FIT, increasing=True))
_CHECK = np.array([1e-12, 0.15, 0.5, 0.85, 1 - 1e-12])

type Values = Callable[[Array], Array]
"""Takes times to values by (time, point)."""


@dataclass(frozen=True, eq=False)
class Signals:
    """Functions of time: on each piece, a cubic in the share of the piece that has passed."""

    breaks: Array  # (pieces + 1,)
    powers: Array  # (pieces, 4, signals)

    def __call__(self, times: Array) -> Array:
        piece = self.piece(times)
        share = (times - self.breaks[piece]) / np.diff(self.breaks)[piece]
        return np.einsum("tk,tks->ts", np.vander(share, 4, increasing=True), self.powers[piece])

    def piece(self, times: Array) -> Array:
        return np.clip(np.searchsorted(self.breaks, times) - 1, 0, len(self.powers) - 1)

    def convolved(self, times: Array, rates: Array) -> Array:
        """Int_0^t exp(-rate (t - s)) signal(s) ds, exactly, by (sorted time, signal, rate)."""
        # A time that falls on a jump sees the signal from before it.
        return _convolve(self.breaks, self.powers, times * (1 - 10 * FINEST), rates)


def separate(
    sample: Values,
    points: int,
    horizon: float,
    tolerance: float,
    name: str,
    moments: Array,
    knots: Array,
) -> tuple[Array, Signals]:
    """Space factors (one a row) and signals of size one, whose products sum to `sample`.

    `moments` are times at which something brief may happen, and `knots` those of known jumps
    and bends.
    """

    def mixed(width: int) -> Values:  # a few random mixtures of the points stand for all of them
        return _mixed(sample, np.random.default_rng(0).standard_normal((points, width)))

    breaks = _breaks(mixed(min(8, points)), points, horizon, tolerance, name, moments, knots)
    times, width = _within(breaks[:-1], np.diff(breaks), _FIT), min(64, points)
    while True:
        basis, strengths, _ = np.linalg.svd(mixed(width)(times), full_matrices=False)
        basis = basis[:, strengths > 1e-2 * tolerance * strengths[0]]
        if basis.shape[1] <= width - 4 or width == points:
            break
        width = min(4 * width, points)
    factors = sum(basis[part].T @ sample(times[part]) for part in _parts(len(times), points))
    peaks = np.abs(basis).max(axis=0)
    factors, basis = factors * peaks[:, None], basis / peaks
    sizes = np.abs(factors).max(axis=1, initial=0)
    kept = sizes > tolerance / 4 * sizes.max(initial=0)
    values = basis[:, kept].reshape(len(breaks) - 1, 4, kept.sum())
    return factors[kept], Signals(breaks, _TO_POWERS @ values)


def constant(horizon: float) -> Signals:
    return Signals(np.array([0, horizon], dtype=float), np.eye(4, 1)[None])


def _breaks(
    sample: Values,
    points: int,
    horizon: float,
    tolerance: float,
    name: str,
    moments: Array,
    knots: Array,
) -> Array:
    """Halve the pieces on which a cubic misses, at a few points of theirs or on a fine scan."""
    count = int(np.clip(2e6 / points, 256, 8192))
    scan = np.union1d(horizon * (np.arange(count) + 0.5) / count, moments)
    scanned = sample(scan)
    ends = np.union1d(np.linspace(0, horizon, 9), knots)
    starts, widths, done = ends[:-1], np.diff(ends), [ends[-1:]]
    size = np.abs(scanned).max()
    while len(starts):
        if len(starts) + sum(map(len, done)) > MOST_PIECES + 4 * len(knots):
            raise InputError(f"{name} varies too fast in time: over {MOST_PIECES:,} pieces")
        fit, check = (
            sample(_within(starts, widths, shares)).reshape(len(starts), len(shares), -1)
            for shares in (_FIT, _CHECK)
        )
        size, powers = max(size, np.abs(fit).max()), _TO_POWERS @ fit
        miss = np.abs(np.vander(_CHECK, 4, increasing=True) @ powers - check).max(axis=(1, 2))
        piece = np.searchsorted(starts, scan) - 1
        share = (scan - starts[piece]) / widths[piece]
        inside = (piece >= 0) & (share < 1)
        shares = np.vander(share[inside], 4, increasing=True)
        errors = np.einsum("tk,tks->ts", shares, powers[piece[inside]]) - scanned[inside]
        np.maximum.at(miss, piece[inside], np.abs(errors).max(axis=1))
        good = (miss <= tolerance * size) | (widths < FINEST * (starts + 1e-3 * horizon))
        done.append(starts[good])
        halves = widths[~good] / 2
        starts = np.column_stack([starts[~good], starts[~good] + halves]).ravel()
        widths = np.repeat(halves, 2)
    return np.sort(np.concatenate(done))


def _within(starts: Array, widths: Array, shares: Array) -> Array:
    return (starts[:, None] + widths[:, None] * shares).ravel()


def _mixed(sample: Values, mixing: Array) -> Values:
    return lambda times: np.vstack(
        [sample(times[part]) @ mixing for part in _parts(len(times), len(mixing))]
    )


def _parts(times: int, points: int) -> list[slice]:
    step = max(1, 1_000_000 // points)
    return [slice(first, first + step) for first in range(0, times, step)]


@njit(cache=True, fastmath=True)
def _convolve(breaks: Array, powers: Array, times: Array, rates: Array) -> Array:
    count = powers.shape[2]
    out = np.zeros((len(times), count, len(rates)))
    state = np.zeros((count, len(rates)))  # the integral up to the start of the piece
    slowest = rates.copy()  # of the rates up to each one
    for r in range(1, len(rates)):
        slowest[r] = min(slowest[r - 1], rates[r])
    whole, part = np.empty((5, len(rates))), np.empty((5, len(rates)))
    piece, known, known_width = 0, len(rates), 0.0  # `whole` holds from the rate `known` on
    for i in range(len(times)):
        first = len(rates)  # the rates before it forget this piece by the time that is wanted
        while piece + 1 < len(powers) and times[i] > breaks[piece + 1]:
            width = breaks[piece + 1] - breaks[piece]
            while first and slowest[first - 1] * (times[i] - breaks[piece + 1]) < MEMORY:
                first -= 1
            if abs(width - known_width) > FINEST * width:  # a regular log has one width
                known, known_width = len(rates), width
            _moments(rates, known_width, first, known, whole)
            known = min(first, known)
            _advance(state, powers[piece], width, 1.0, whole, first, state)
            piece += 1
        passed = times[i] - breaks[piece]
        _moments(rates, passed, 0, len(rates), part)
        share = passed / (breaks[piece + 1] - breaks[piece])
        _advance(state, powers[piece], passed, share, part, 0, out[i])
    return out


@njit(inline="always")
def _moments(rates: Array, h: float, first: int, end: int, out: Array) -> None:
    """With x = rate h: j_k = Int_0^1 exp(-x (1 - s)) s^k ds = (1 - k j_(k-1))/x, then exp(-x)."""
    for r in range(first, end):
        x = rates[r] * h
        if abs(x) > 0.25:
            decay = math.exp(-x) if x < 700 else 0.0
            j0 = (1 - decay) / x
            j1 = (1 - j0) / x
            j2 = (1 - 2 * j1) / x
            j3 = (1 - 3 * j2) / x
        else:  # upwards the recursion would cancel, so start from a series and go down
            series = 1.0
            for n in range(14, 4, -1):
                series = 1 - x * series * (1 / n)
            j3 = series / 4
            j2 = (1 - x * j3) / 3
            j1 = (1 - x * j2) / 2
            j0 = 1 - x * j1
            decay = 1 - x * j0
        out[0, r], out[1, r], out[2, r], out[3, r], out[4, r] = j0, j1, j2, j3, decay


@njit(inline="always")
def _advance(
    state: Array, cubic: Array, h: float, share: float, j: Array, first: int, out: Array
) -> None:
    """Over a time h, which is this share of the cubic's piece."""
    for c in range(len(state)):
        a0, a1 = h * cubic[0, c], h * share * cubic[1, c]
        a2, a3 = h * share**2 * cubic[2, c], h * share**3 * cubic[3, c]
        for r in range(np.uint64(first), np.uint64(state.shape[1])):
            gained = a0 * j[0, r] + a1 * j[1, r] + a2 * j[2, r] + a3 * j[3, r]
            out[c, r] = j[4, r] * state[c, r] + gained
