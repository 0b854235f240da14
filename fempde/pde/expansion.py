"""Functions of the decay rate lam as Chebyshev series in z = 1/(1 + tau lam).

Nothing here involves the numbers or f, so an expansion is chosen once and serves a whole chain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fempde.arrays import Array, Indices
from fempde.errors import InputError

MOST_TERMS = 2048
TIMES_AT_ONCE = 4096
CHECKED = 500  # times of each kind at which a long record's series is checked
ROUNDING = 1e-13  # of a series' greatest term, below which its tail is noise
MOST_GROWTH = 25.0  # e-foldings; rounding then costs a solution that does not grow 5 of its digits
TOLERABLE = 1e-6  # the error that vectors may cause by growing, if the tolerance is finer

type Response = Callable[[Array, Array, float], Array]
"""psi(times, rates, tau), by (time, input, rate)."""


@dataclass(frozen=True)
class Expansion:
    """Interpolation at `terms` Chebyshev-Radau nodes.

    z = 0 is a node, so boundary values are exact. z = 1 is not, so no rate is zero.

    With a `growth` s the rates start from -s, and z = (1 - s tau)/(1 + tau lam). That is the same
    as taking exp(s t) out of the solution and adding s to f.
    """

    tau: float
    terms: int
    growth: float = 0.0
    headroom: float = np.inf  # by how much the vectors may grow before the tail matters

    @property
    def shrink(self) -> float:
        """1 - s tau."""
        return 1 - self.growth * self.tau

    @cached_property
    def rates(self) -> Array:
        angles = np.pi * np.arange(self.terms) / (2 * self.terms - 1)
        return _rates(angles, self.tau / self.shrink) - self.growth

    @property
    def to_series(self) -> Array:
        """Values at `rates`, times this matrix, are the coefficients of T_j(2z - 1)."""
        return _to_series(self.terms)

    def coefficients(self, response: Response, times: Array) -> Array:
        """c_j(t), by (time, term, input)."""
        values = response(times, self.rates, self.tau)
        for first in range(0, len(values), TIMES_AT_ONCE):  # in place, for a long record
            part = values[first : first + TIMES_AT_ONCE]
            part[:] = (part.reshape(-1, self.terms) @ self.to_series).reshape(part.shape)
        return values.mT

    @staticmethod
    def choose(
        response: Response, sizes: Array, times: Array, tolerance: float, growth: float = 0.0
    ) -> Expansion:
        """The fewest terms that bring the inputs' tails, weighted by `sizes`, under tolerance.

        The expansion serves any f that is at least -`growth`.
        """
        if growth * times[-1] > MOST_GROWTH:
            raise InputError(
                f"an absorption of {-growth:g} lets u grow by exp({growth * times[-1]:.3g}), and "
                f"the limit is exp({MOST_GROWTH:g}). Raise it, or f_min, or shorten the record."
            )

        def shifted(times: Array, rates: Array, tau: float) -> Array:
            values = response(times, rates - growth, tau / (1 + growth * tau))
            attainable = ROUNDING * sizes.max() * np.exp(growth * times) / kept
            return values / np.maximum(attainable, 1)[:, None, None]

        kept = max(tolerance, ROUNDING * float(sizes.max()))
        tau, terms = _shortest(shifted if growth else response, sizes, times, kept)
        headroom = max(3 * tolerance, TOLERABLE) * max(float(sizes.max()), 1) / kept
        return Expansion(tau / (1 + growth * tau), terms, growth, headroom)


def _shortest(
    response: Response, sizes: Array, times: Array, tolerance: float
) -> tuple[float, int]:
    """The best tau for a few of the times, checked on the rest, and the terms that it needs."""
    picks = np.r_[np.linspace(0, len(times) - 1, 12), np.geomspace(1, len(times), 8) - 1]
    some = np.unique(picks.astype(int))
    tau = np.sqrt(times[0] * times[-1]) / 8
    for _ in range(3):
        tau, nodes, terms = _best_tau(response, sizes, times[some], tolerance, tau)
        if len(some) == len(times):
            return tau, min(int(np.ceil(terms)), nodes)
        checked = _hardest(response, sizes, times, tau)
        parts = np.array_split(times[checked], 1 + len(checked) * len(sizes) * nodes // 2_000_000)
        needs = np.concatenate([_needs(response, sizes, t, tolerance, tau, nodes) for t in parts])
        if needs.max() <= terms + 2:
            break
        some = np.union1d(some, checked[np.argsort(needs)[-4:]])  # times just after a jump
    return tau, min(int(np.ceil(needs.max())), nodes)


def _hardest(response: Response, sizes: Array, times: Array, tau: float) -> Indices:
    """All of a short record. Of a long one, a spread and those where fast rates show the most."""
    rates = np.array([1e20, 1e4, 1e3, 1e2, 10]) / tau
    if len(times) <= CHECKED * (len(rates) + 1):
        return np.arange(len(times))
    values = response(times, rates, tau)
    fast = np.einsum("i,tir->tr", sizes, np.abs(np.diff(values)))
    spread = np.r_[np.linspace(1, len(times), CHECKED), np.geomspace(1, len(times), CHECKED)] - 1
    return np.union1d(spread.astype(int), np.argpartition(fast, -CHECKED, axis=0)[-CHECKED:])


def _best_tau(
    response: Response, sizes: Array, times: Array, tolerance: float, tau: float
) -> tuple[float, int, float]:
    nodes = 64
    while True:

        def need(tau: float, nodes: int = nodes) -> float:
            return float(_needs(response, sizes, times, tolerance, tau, nodes).max())

        least = need(tau)
        for factor in (0.25, 4.0, 0.5, 2.0, 0.5**0.5, 2**0.5):
            while (trial := need(tau * factor)) < least - 0.05:
                tau, least = tau * factor, trial
        if least <= 0.7 * nodes or nodes >= MOST_TERMS:
            return tau, nodes, least
        nodes *= 2


def _needs(
    response: Response, sizes: Array, times: Array, tolerance: float, tau: float, nodes: int
) -> Array:
    """The terms that each time needs, with a fraction that lets a search tell ties apart."""
    trial = Expansion(tau, nodes)
    values = response(times, trial.rates, tau)
    series = np.fft.rfft(np.concatenate([values, values[..., :0:-1]], axis=-1)).real
    magnitudes = np.einsum("i,tij->tj", sizes, np.abs(series)) * 2 / (2 * nodes - 1)
    tails = np.cumsum(magnitudes[:, ::-1], axis=1)[:, ::-1] + 1e-3 * tolerance
    count = np.maximum((tails > tolerance).sum(axis=1), 2)
    padded = np.column_stack([tails, np.full(len(times), 1e-3 * tolerance)])
    above, below = (np.log(padded[np.arange(len(times)), count - k] / tolerance) for k in (1, 0))
    needs = count - 1 + np.clip(above / np.maximum(above - below, 1e-12), 1e-3, 1)
    # With too small a tau all that is slow lies past the last node, and the tail looks empty.
    slow = 1e-3 / times[-1]
    chebyshev = np.cos(np.arange(nodes) * np.arccos((1 - tau * slow) / (1 + tau * slow)))
    miss = values @ (trial.to_series @ chebyshev) - response(times, np.array([slow]), tau)[..., 0]
    excess = np.abs(miss) @ sizes / (4 * tolerance)
    return np.where(excess > 1, nodes + np.log(np.maximum(excess, 1)), needs)


@lru_cache(maxsize=8)
def _to_series(terms: int) -> Array:
    j = np.arange(terms)
    halves = np.where(j == 0, 0.5, 1.0)
    cosines = np.cos(2 * np.pi * np.outer(j, j) / (2 * terms - 1))
    return 4 / (2 * terms - 1) * cosines * np.outer(halves, halves * (-1.0) ** j)


def _rates(angles: Array, tau: float) -> Array:
    """lam at z = sin^2(angle), with a huge number in place of infinity."""
    return 1 / (tau * np.maximum(np.tan(angles) ** 2, 1e-20))
