"""Whether chains can be believed."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array

GREATEST_RHAT = 1.01


@dataclass(frozen=True)
class Diagnostics:
    ess: float  # the smaller of those for the bulk and for the variance
    rhat: float
    stuck: bool

    @staticmethod
    def of(draws: Array) -> "Diagnostics":
        """The worst over some quantities, from their draws by (chain, draw, quantity)."""
        each = [Diagnostics._of_one(draws[..., k]) for k in range(draws.shape[-1])]
        ess, rhat, stuck = zip(*((one.ess, one.rhat, one.stuck) for one in each))
        return Diagnostics(min(ess), max(rhat), any(stuck))

    @staticmethod
    def _of_one(draws: Array) -> "Diagnostics":
        from arviz_stats.base import array_stats

        # ArviZ gives a chain that never moves its full length as the effective sample size.
        if (np.count_nonzero(np.diff(draws), axis=1) < 0.02 * draws.shape[1]).any():
            return Diagnostics(0.0, np.inf, stuck=True)
        draws = (draws - draws.mean()) / draws.std()  # ArviZ has absolute tolerances
        if len(draws) == 1:
            draws = draws[:, : draws.shape[1] // 2 * 2].reshape(2, -1)
        ess = min(float(array_stats.ess(draws, method=method)) for method in ("bulk", "sd"))
        return Diagnostics(ess, float(array_stats.rhat(draws)), stuck=False)

    def reach(self, ess: float) -> bool:
        return self.ess >= ess and self.rhat < GREATEST_RHAT
