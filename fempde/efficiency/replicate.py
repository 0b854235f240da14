"""One fit of simulated data, scored against the truth."""

from dataclasses import dataclass

import numpy as np

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.bayes.links import Softplus
from fempde.domain.domain import Domain
from fempde.inputs.observations import Observations
from fempde.model.binning import binned
from fempde.pde.fields import Field
from fempde.pde.quadrature import over_cells
from fempde.results.fit import FitResult

type Row = dict[str, float | None]

MOST_PROBES = 400


@dataclass(frozen=True, eq=False)
class Truth:
    theta: float
    points: Array
    weights: Array  # of a quadrature on the domain
    absorption: Array  # at its points
    link: Softplus  # the theorem's, for the error in F
    duration: float

    @staticmethod
    def of(domain: Domain, theta: float, f: Field, f_min: float, duration: float) -> "Truth":
        mesh = domain.mesh()
        rule = over_cells(mesh, np.arange(len(mesh.cells)), 2)
        some = np.random.default_rng(0).permutation(len(rule.points))[:MOST_PROBES]
        points, weights = rule.points[some], rule.weights.ravel()[some]
        weights *= mesh.measure / weights.sum()
        return Truth(theta, points, weights, f(points), Softplus(f_min, 1 / duration), duration)

    def score(
        self, result: FitResult, exact: Observations, normal: tuple[float, float] | None
    ) -> Row:
        """`normal` is the centre and the sd of the theorem's law for these data."""
        low, high = result.theta.interval()
        exact, _ = binned(exact)
        weights = None if exact.sd is None else exact.sd**-2.0
        square = np.average((result.fitted - exact.values) ** 2, weights=weights)
        return {
            "mean": result.theta.mean,
            "sd": result.theta.sd,
            "lower": low,
            "upper": high,
            "covered": float(low <= self.theta <= high),
            "centre": normal and normal[0],
            "total_variation": normal and total_variation(result.theta, *normal),
            "error_u": float(np.sqrt(square * self.weights.sum() * self.duration)),
            "error_theta": abs(result.theta.mean - self.theta),
            **self._score_absorption(result),
            "trusted": float(result.trusted),
        }

    def _score_absorption(self, result: FitResult) -> Row:
        if result.absorption is None:
            return {"band_coverage": None, "error_F": None}
        draws = result.absorption.draws(self.points)
        below = (draws <= self.absorption).mean(axis=0)
        covered = np.average((below >= 0.025) & (below <= 0.975), weights=self.weights)
        error = self.link.inverse(draws.mean(axis=0)) - self.link.inverse(self.absorption)
        has_F = self.absorption.min() > self.link.floor
        return {
            "band_coverage": float(covered),
            "error_F": float(np.sqrt(self.weights @ error**2)) if has_F else None,
        }


def total_variation(posterior: Estimate, centre: float, sd: float) -> float:
    """The distance to N(centre, sd^2): one less the mass that the two densities share."""
    z, step = np.linspace(-5, 5, 101, retstep=True)
    normal = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return float(1 - step * np.minimum(normal, sd * posterior.density(centre + sd * z)).sum())
