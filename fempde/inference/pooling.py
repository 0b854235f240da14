"""Several runs that should share a number, and may not."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtr, softmax

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate

SIGNIFICANT = 0.02  # how often runs that agree are taken to scatter
QUANTILES = 4000


@dataclass(frozen=True)
class Scatter:
    """Each run's own estimate of a number, as normal laws: in the log if all are positive."""

    means: Array
    variances: Array
    in_log: bool

    @staticmethod
    def of(estimates: list[Estimate]) -> Scatter:
        in_log = all(each.samples.min() > 0 for each in estimates)
        values = [np.log(each.samples) if in_log else each.samples for each in estimates]
        means, variances = np.array([(each.mean(), each.var()) for each in values]).T
        return Scatter(means, variances, in_log)

    @property
    def is_excessive(self) -> bool:
        return bool(self._cochran > chdtri(len(self.means) - 1, SIGNIFICANT))

    @property
    def between_sd(self) -> float:
        """The sd of the runs' true values, by DerSimonian and Laird."""
        return self._tau * (float(np.exp(self.means.mean())) if self.in_log else 1)

    def pooled(self) -> Estimate:
        """The mean of the true values, with their sd integrated out.

        A few runs cannot bound that sd, so its prior is half normal at twice its estimate.
        """
        unit = 2 * max(self._tau, float(self.means.std(ddof=1)))
        taus = unit * np.linspace(0.005, 3.5, 200)[:, None]
        weights = 1 / (self.variances + taus**2)
        precisions = weights.sum(axis=1)
        centres = weights @ self.means / precisions
        misfits = (weights * (self.means - centres[:, None]) ** 2 - np.log(weights)).sum(axis=1)
        posterior = softmax(-(misfits + np.log(precisions) + (taus[:, 0] / unit) ** 2) / 2)
        x = self.means.mean() + unit * np.sinh(np.linspace(-3, 3, 2001))
        cumulative = ndtr((x[:, None] - centres) * np.sqrt(precisions)) @ posterior
        quantiles = np.interp((np.arange(QUANTILES) + 0.5) / QUANTILES, cumulative, x)
        return Estimate(np.exp(quantiles) if self.in_log else quantiles)

    @property
    def _cochran(self) -> float:
        centre = np.average(self.means, weights=1 / self.variances)
        return float(np.sum((self.means - centre) ** 2 / self.variances))

    @property
    def _tau(self) -> float:
        w = 1 / self.variances
        return float(np.sqrt(max(self._cochran - len(w) + 1, 0) / (w.sum() - w @ w / w.sum())))
