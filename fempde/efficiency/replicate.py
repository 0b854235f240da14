"""One fit of simulated data, scored against the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.bayes.links import Softplus
from fempde.domain.domain import Domain
from fempde.inputs.observations import Observations
from fempde.model.prior import Prior
from fempde.pde.fields import Field
from fempde.pde.quadrature import over_cells
from fempde.results.fit import FitResult

type Row = dict[str, float | None]

MOST_PROBES = 400


@dataclass(frozen=True, eq=False)
class Truth:
    """Scores without a name are of theta, or of the first unknown if there is no D."""

    values: dict[str, float]  # of the open numbers
    points: Array
    weights: Array  # of a quadrature on the domain
    absorption: Array  # at its points
    link: Softplus  # the theorem's, for the error in F
    duration: float

    @staticmethod
    def of(
        domain: Domain, values: dict[str, float], f: Field, f_min: float, duration: float
    ) -> Truth:
        mesh = domain.mesh()
        rule = over_cells(mesh, np.arange(len(mesh.cells)), 2)
        some = np.random.default_rng(0).permutation(len(rule.points))[:MOST_PROBES]
        points, weights = rule.points[some], rule.weights.ravel()[some]
        weights *= mesh.measure / weights.sum()
        return Truth(values, points, weights, f(points), Softplus(f_min, 1 / duration), duration)

    @property
    def volume(self) -> float:
        """Of space and time."""
        return float(self.weights.sum() * self.duration)

    def score(
        self, result: FitResult, exact: Observations, normal: tuple[float, float] | None
    ) -> Row:
        """`exact` is binned as the fit's readings were. `normal` is the centre and the sd of the
        theorem's law for the first number.
        """
        name, unit = self._first
        first, value = result.parameters[name], self.values[name]
        weights = None if exact.sd is None else exact.sd**-2.0
        square = np.average((result.fitted - exact.values) ** 2, weights=weights)
        named = {
            f"{key}_{each}": figure
            for each, true in self.values.items()
            for key, figure in _interval(result.parameters[each], true).items()
        }
        normal = normal if first.sd else None
        return {
            **_interval(first.scaled(unit), unit * value),
            "centre": normal and unit * normal[0],
            "total_variation": normal and total_variation(first, *normal),
            "error_u": float(np.sqrt(square * self.volume)),
            "error_theta": unit * abs(first.mean - value),
            **self._score_absorption(result),
            "trusted": float(result.trusted),
            **named,
        }

    def summary(self, scores: list[Row], n: float, least: dict[str, float]) -> dict[str, Any]:
        """One row of a study. `least` has the sd that the information allows each number."""

        def mean(key: str, power: int = 1) -> float | None:
            values = [value for row in scores if (value := row[key]) is not None]
            return float(np.mean(np.power(values, power)) ** (1 / power)) if values else None

        def figures(name: str, suffix: str, unit: float) -> Row:
            coverage, sd = mean(f"covered{suffix}") or 0.0, mean(f"sd{suffix}")
            bias = (mean(f"mean{suffix}") or 0) - unit * self.values[name]
            tempered = (coverage * len(scores) + 0.5) / (len(scores) + 1)  # never an error of 0
            efficient = unit * least[name] if name in least else None
            wrong = [bool(row["trusted"] and not row[f"covered{suffix}"]) for row in scores]
            return {
                "coverage": coverage,
                "coverage_error": float(np.sqrt(tempered * (1 - tempered) / (len(scores) + 1))),
                "trusted_and_wrong": float(np.mean(wrong)),
                "bias": bias,
                "bias_over_sd": bias / sd if sd else None,
                "sd": sd,
                "efficient_sd": efficient,
                "sd_over_efficient": sd / efficient if sd and efficient else None,
            }

        first, unit = self._first
        return {
            "n": n,
            "replicates": len(scores),
            **figures(first, "", unit),
            **{key: mean(key) for key in ("band_coverage", "total_variation", "trusted")},
            "doubted": 1 - (mean("trusted") or 0),
            **{key: mean(key, 2) for key in ("error_u", "error_theta", "error_F")},
            "parameters": {
                name: {"value": value, **figures(name, f"_{name}", 1)}
                for name, value in self.values.items()
            },
        }

    @property
    def _first(self) -> tuple[str, float]:
        return ("D", 2) if "D" in self.values else (next(iter(self.values)), 1)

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


def rates(prior: Prior, d: int, n: float) -> Row:
    """The theorem's, for its own prior or else for the least smoothness that it allows."""
    alpha = (prior if prior.kind == "rescaled" else Prior(kind="rescaled")).smoothness(d)
    beta = max(np.ceil(alpha - d / 2) - 1, 0)
    delta = n ** (-(2 + alpha) / (2 * alpha + 4 + d))
    return {"rate_u": float(delta), "rate_parameters": float(delta ** (beta / (2 + beta)))}


def _interval(posterior: Estimate, truth: float) -> Row:
    low, high = posterior.interval()
    covered = float(low <= truth <= high)
    return {
        "mean": posterior.mean,
        "sd": posterior.sd,
        "lower": low,
        "upper": high,
        "covered": covered,
    }
