"""The maximum of the joint likelihood, by Fisher scoring, and the checks of its fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special, stats

from fempde.arrays import Array
from fempde.spde.joint_likelihood import BLUR, EXPOSURE, LOSS, NOISE, SCALE, STEP, JointLikelihood
from fempde.spde.likelihood import Periodogram
from fempde.spde.measurements import Measurements

DECAYS = 1e-7, 30.0  # bounds on theta dt m(1) / delta^2 during the search
MOST_ITERATIONS = 60
CONVERGED = 1e-3  # the gain in log-likelihood that a further step promises
FEWEST_IN_OCTAVE = 40  # coefficients, for an octave's deviance to be chi-squared
RIDGE = 1e-10  # relative; it keeps the information invertible


class Fitted(NamedTuple):
    """A value, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class JointFit:
    """`rows` of parameters, one a group, and the Gaussian about them.

    Given the shared parameters, which have `shared_covariance`, each group's own have
    `local_covariance` and move by `coupling` times their change.
    """

    likelihood: JointLikelihood
    rows: Array
    expected: Array
    local_covariance: Array
    coupling: Array
    shared_covariance: Array
    converged: bool

    @property
    def thetas(self) -> Array:
        return np.exp(self.rows[:, STEP]) / self.likelihood.measurements.tau

    @cached_property
    def covariance(self) -> Array:
        """Of the mean of the rows, with zeros for what is stated."""
        local, shared = self.likelihood.local, self.likelihood.shared
        moved, covariance = np.zeros((7, len(shared))), np.zeros((7, 7))
        moved[local], moved[shared] = self.coupling.mean(axis=0), np.eye(len(shared))
        covariance[np.ix_(local, local)] = self.local_covariance.mean(axis=0) / len(self.rows)
        return covariance + moved @ self.shared_covariance @ moved.T

    def nuisance(self) -> dict[str, Fitted]:
        """Whichever of sigma, loss, noise, exposure and blur was fitted, in the readings' units.

        Blur is the sd of the point spread function.
        """
        taken, sd = self.likelihood.measurements, np.sqrt(self.covariance.diagonal())
        triples = self.rows.mean(axis=0) + np.outer(special.ndtri([0.5, 0.025, 0.975]), sd)
        found = {
            ("sigma", SCALE): np.sqrt(np.exp(triples[:, SCALE]) / taken.dt),
            ("loss", LOSS): triples[:, LOSS] / taken.dt,
            ("noise", NOISE): np.sqrt(triples[:, NOISE].clip(0) / taken.pixel_volume),
            ("exposure", EXPOSURE): triples[:, EXPOSURE].clip(0, 1) * taken.dt,
            ("blur", BLUR): np.sqrt(triples[:, BLUR].clip(0)) * taken.probes.delta,
        }
        return {name: Fitted(*each.tolist()) for (name, i), each in found.items() if sd[i] > 0}

    def goodness_of_fit(self) -> float:
        """The p-value of the spectra's shapes, from their deviance by octave of frequency."""
        likelihood, root = self.likelihood, np.linalg.inv(np.linalg.cholesky(self.expected))
        ratios = (root @ likelihood.power @ root.mT).mean(axis=0)
        counts, channels = likelihood.counts * len(self.rows), ratios.shape[-1]
        octaves = np.log2(np.pi / likelihood.periodogram.angles).astype(int)
        lowest = octaves[min(int(counts.cumsum().searchsorted(FEWEST_IN_OCTAVE)), len(counts) - 1)]
        weights = (np.minimum(octaves, lowest) == np.arange(lowest + 1)[:, None]) * counts
        weights = weights[weights.any(axis=1)]
        totals = weights.sum(axis=1)
        levels = np.linalg.eigvalsh(np.einsum("ob,bij->oij", weights / totals[:, None], ratios))
        deviance = totals @ (levels - 1 - np.log(levels)).sum(axis=1)
        # Priors hold some of the shared parameters, so none is counted as fitted.
        freedom = len(totals) * channels * (channels + 1) // 2 - len(likelihood.local)
        return float(stats.chi2.sf(deviance, max(freedom, 1)))

    @cached_property
    def gains(self) -> Array:
        """Each location's power over the fitted one, as uneven brightness would scale it."""
        periodogram = self.likelihood.periodogram
        ratios = np.einsum("gbii->gb", np.linalg.solve(self.expected, periodogram.power))
        return np.average(ratios, axis=1, weights=periodogram.sizes) / self.expected.shape[-1]

    def uniformity(self) -> float:
        """The p-value of one diffusivity at all locations, by a score test that frees the gains."""
        periodogram = self.likelihood.periodogram
        root, derivatives = self.likelihood.whitened(self.rows, self.expected, [STEP, SCALE])
        step, scale = derivatives[:, 0]
        weights = periodogram.sizes[:, None, None] / 2
        step = step - scale * (weights * step * scale).sum() / (weights * scale**2).sum()
        ratios = root @ periodogram.power @ root.mT / self.gains[:, None, None, None]
        information = (weights * step**2).sum()
        changes = np.einsum("bij,gbij->g", weights * step, ratios - np.eye(len(step[0])))
        # 1 - change / information is much like a mean square, whose cube root is nearly normal.
        spread = 9 * information * np.var(np.cbrt(1 - changes / information)) * len(changes)
        return float(stats.chi2.sf(spread, max(len(changes) - 1, 1)))


def joint_fit(
    measurements: Measurements, sigma: float | None = None, varying: bool = False
) -> JointFit:
    """The diffusivity, together with all that `measurements` leaves unknown.

    Args:
        measurements: the series. Those with Lap K are used too, unless a mesh made them.
        sigma: the level of the driving noise, or None to fit it.
        varying: whether each location has its own diffusivity, and its own sigma if it is fitted.
    """
    periodogram = Periodogram.of(measurements, not measurements.discrete_laplacian)
    likelihood = JointLikelihood(measurements, periodogram, sigma, varying)
    rows = likelihood.start()
    ends = np.log(np.array(DECAYS) / measurements.probes.kernel.law.moment(1))
    expected = likelihood.expected(rows)
    value = likelihood.log_posterior(rows, expected)
    for _ in range(MOST_ITERATIONS):
        fit, step, promise = _scoring_step(likelihood, rows, expected)
        if promise < CONVERGED * len(rows):
            return fit
        step /= max(np.abs(step[:, [STEP, SCALE]]).max(), 1)
        for length in 0.5 ** np.arange(12):
            trial = rows + length * step
            trial[:, STEP] = np.clip(trial[:, STEP], *ends)
            with np.errstate(all="ignore"):
                moved = likelihood.expected(trial)
            if (reached := likelihood.log_posterior(trial, moved)) > value:
                rows, expected, value = trial, moved, reached
                break
        else:
            break
    # A gain under 1/2 is a step of under one standard error.
    return replace(fit, converged=promise < 0.5)


def _scoring_step(
    likelihood: JointLikelihood, rows: Array, expected: Array
) -> tuple[JointFit, Array, float]:
    """The Gaussian at `rows`, the step to its maximum within the bounds, and the step's gain."""
    local, shared, own = likelihood.local, likelihood.shared, len(likelihood.local)
    root, derivatives = likelihood.whitened(rows, expected, local + shared)
    residuals = root @ likelihood.power @ root.mT - np.eye(expected.shape[-1])
    weighted = derivatives * likelihood.counts[:, None, None] / 2
    score = np.einsum("pgbij,gbij->gp", weighted, residuals)
    information = np.einsum("pgbij,qgbij->gpq", weighted, derivatives)
    # Each group's own parameters are eliminated, so that the cost is linear in the groups.
    local_covariance = np.linalg.inv(information[:, :own, :own] + RIDGE * np.eye(own))
    coupling = -local_covariance @ information[:, :own, own:]
    step = np.zeros_like(rows)
    covariance: Array = np.zeros((0, 0))
    step[:, local] = np.einsum("gpq,gq->gp", local_covariance, score[:, :own])
    promise = float(np.vdot(step[:, local], score[:, :own]) / 2)
    if shared:
        (means, precisions), now = likelihood.prior, rows[0, shared]
        gradient = (score[:, own:] + np.einsum("gpq,gp->gq", coupling, score[:, :own])).sum(axis=0)
        gradient -= precisions * (now - means)
        hessian = (information[:, own:, own:] + information[:, own:, :own] @ coupling).sum(axis=0)
        hessian += np.diag(precisions + RIDGE * information.sum(axis=0).diagonal()[own:])
        low, high = np.full(7, -np.inf), np.full(7, np.inf)
        low[[NOISE, EXPOSURE]], high[EXPOSURE] = 0, 1
        change, covariance = _bounded_maximum(
            hessian, gradient, low[shared] - now, high[shared] - now
        )
        step[:, shared] = change
        step[:, local] += coupling @ change
        promise += change @ gradient - change @ hessian @ change / 2
    fit = JointFit(likelihood, rows, expected, local_covariance, coupling, covariance, True)
    return fit, step, promise


def _bounded_maximum(
    hessian: Array, gradient: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """The x between the bounds that maximises gradient x - x hessian x / 2, and hessian^-1."""
    unit = np.abs(hessian.diagonal()) ** -0.5
    levels, vectors = linalg.eigh(hessian * np.outer(unit, unit))
    roots = np.sqrt(np.maximum(levels, RIDGE))
    matrix, target = (vectors * roots).T, (unit * gradient) @ vectors / roots
    found = optimize.lsq_linear(matrix, target, (low / unit, high / unit), method="bvls").x
    inverse = unit[:, None] * vectors / roots
    return unit * found, inverse @ inverse.T
