"""Checks of the model behind the estimators of the diffusivity."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import stats

from fempde.errors import InputError
from fempde.spde.estimators import Diffusivity, augmented_sums, efficient_mle
from fempde.spde.likelihood import Likelihood
from fempde.spde.measurements import Measurements
from fempde.spde.pointwise import diffusivity_by_location
from fempde.spde.resolution import reaction_rate, relative_error
from fempde.spde.simulation import Simulator

ALARM = 1e-4  # the p-value under which a check fails


def model_doubts(
    measurements: Measurements, estimates: dict[str, Diffusivity], sigma: float | None
) -> list[str]:
    """Without `estimates` the diffusivity varies, and only the highest frequencies are judged."""
    doubts, likelihood = [], Likelihood.of(measurements)
    measurements = replace(measurements, spacing=0.0)  # a check is wanted even on a coarse grid
    with suppress(InputError):
        # The spectrum is judged at its own best fit, whatever the estimates and the stated sigma.
        theta = efficient_mle(measurements).value
        if likelihood.goodness_of_fit(theta, octaves=None if estimates else 4) < ALARM:
            doubts.append(
                "The measurements' spectrum is not that of the model. Likely causes are noise in "
                "the readings, a strong reaction, or driving noise that is not white."
            )
        fitted = likelihood.sigma(theta)
        step = theta * measurements.tau * measurements.probes.kernel.law.kappa
        tolerance = 0.01 + 4 * (1 + step) / np.sqrt(measurements.values.size)
        if sigma is not None and abs(fitted / sigma - 1) > tolerance:
            doubts.append(f"sigma is stated as {sigma:g}, but the measurements show {fitted:.3g}.")
    if estimates and min(each.sd / each.value for each in estimates.values()) > 0.25:
        doubts.append("The record is too short for the intervals, which are asymptotic.")
    with suppress(InputError):
        if estimates and diffusivity_by_location(measurements).uniformity() < ALARM:
            doubts.append("The locations disagree about the diffusivity. Estimate it as varying.")
    return doubts


def equation_doubts(simulator: Simulator) -> tuple[str, ...]:
    """The two terms that the estimators neglect, where they pass half a standard error."""
    equation, probes, doubts = simulator.equation, simulator.probes, []
    assert probes is not None
    law, error = probes.kernel.law, relative_error(equation, probes)
    crossing = probes.delta**2 / equation.diffusivity_at(probes.centres).mean()
    if (share := reaction_rate(equation) * crossing / law.moment(1) / error) > 0.5:
        doubts.append(
            f"The estimators ignore the reaction, which may bias them by {share:.1f} standard "
            f"errors. That falls with delta: use {probes.delta * 0.3 / share:.2g} or less."
        )
    if probes.kernel.is_laplacian and not equation.starts_stationary:
        settling = crossing * law.moment(-2) / (2 * law.moment(-1))
        if settling / equation.horizon > 0.5 * error * np.sqrt(law.moment(1) * law.moment(-1)):
            doubts.append(
                "The path is not stationary at its start, which biases the estimators from X "
                "alone in so short a record. Lengthen the horizon, or lower delta."
            )
    return tuple(doubts)


def without_background(measurements: Measurements) -> Measurements | None:
    """Without one, D Int XL dt - (X(T) - X(0)) is the driving noise's total, and no larger."""
    assert measurements.laplacians is not None
    values, means = measurements.values, measurements.laplacians.mean(axis=0)
    centred = replace(
        measurements,
        values=values - values.mean(axis=0),
        laplacians=measurements.laplacians - means,
    )
    theta = np.divide(*augmented_sums(centred))
    totals = theta * measurements.horizon * means - (values[-1] - values[0])
    variations = (np.diff(values, axis=0) ** 2).sum(axis=0)
    return centred if stats.chi2.sf((totals**2 / variations).sum(), len(totals)) < 0.001 else None
