"""Functions of the decay rate lam as Chebyshev series in z = 1/(1 + tau lam).

Nothing here involves theta or f, so an expansion is chosen once and serves a whole chain.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from fempde.arrays import Array

MOST_TERMS = 2048

type Response = Callable[[Array, Array, float], Array]
"""psi(times, rates, tau), by (time, input, rate)."""


@dataclass(frozen=True)
class Expansion:
    """Interpolation at `terms` Chebyshev-Radau nodes.

    z = 0 is a node, so boundary values are exact. z = 1 is not, so no rate is zero.
    """

    tau: float
    terms: int

    @cached_property
    def rates(self) -> Array:
        return _rates(np.pi * np.arange(self.terms) / (2 * self.terms - 1), self.tau)

    @property
    def to_series(self) -> Array:
        """Values at `rates`, times this matrix, are the coefficients of T_j(2z - 1)."""
        return _to_series(self.terms)

    def coefficients(self, response: Response, times: Array) -> Array:
        """c_j(t), by (time, term, input)."""
        return (response(times, self.rates, self.tau) @ self.to_series).mT

    @staticmethod
    def choose(response: Response, sizes: Array, times: Array, tolerance: float) -> "Expansion":
        """The fewest terms that bring the inputs' tails, weighted by `sizes`, under tolerance."""
        picks = np.r_[np.linspace(0, len(times) - 1, 12), np.geomspace(1, len(times), 8) - 1]
        some = np.unique(picks.astype(int))
        tau = np.sqrt(times[0] * times[-1]) / 8
        for _ in range(3):
            tau, nodes, terms = _best_tau(response, sizes, times[some], tolerance, tau)
            if len(some) == len(times):
                return Expansion(tau, min(int(np.ceil(terms)), nodes))
            parts = np.array_split(times, 1 + len(times) * len(sizes) * nodes // 4_000_000)
            needs = np.concatenate(
                [_needs(response, sizes, t, tolerance, tau, nodes) for t in parts]
            )
            if needs.max() <= terms + 2:
                break
            some = np.union1d(some, np.argsort(needs)[-4:])  # times just after a jump
        return Expansion(tau, min(int(np.ceil(needs.max())), nodes))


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
