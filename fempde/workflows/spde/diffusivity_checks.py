"""Checks of the model behind the estimators of the diffusivity."""

from dataclasses import replace

import numpy as np

from fempde.spde.checks import ALARM, CONTRADICTION
from fempde.spde.joint import JointFit, joint_fit
from fempde.spde.joint_likelihood import BLUR, EXPOSURE, LOSS, NOISE, SCALE, STEP
from fempde.spde.measurements import Measurements
from fempde.spde.resolution import relative_error
from fempde.spde.simulation import Simulator

SIGMA_ROUNDING = 0.01  # relative: a stated sigma may be rounded by as much
# Relative standard errors. Beyond the first, from the record's length alone, an estimate is far
# from normal. Beyond the second, with all that is fitted beside D, its interval reaches zero.
WIDEST_ALONE, WIDEST = 0.25, 0.5
AS_LIKELY = 4.0  # the log-likelihood that two parameters gain by chance, 49 times in 50
TOLERATED_BIAS = 0.5  # standard errors, at which a 95% interval still covers 92%


def free_fit(
    measurements: Measurements, sigma: float | None, varying: bool, fit: JointFit | None
) -> JointFit:
    """The fit that takes nothing from the user's word. It is `fit` if nothing was stated."""
    taken = measurements
    if not taken.background:
        return fit if fit and sigma is None else joint_fit(taken, varying=varying)
    exposure = None if taken.implicitness is None else 0.0
    if fit and (sigma, taken.loss, taken.noise, taken.exposure) == (None, None, None, exposure):
        return fit
    return joint_fit(replace(taken, loss=None, noise=None, exposure=exposure), varying=varying)


def model_doubts(measurements: Measurements, sigma: float | None, free: JointFit) -> list[str]:
    """Where the measurements contradict the model, or what is stated of them."""
    if not free.converged or free.goodness_of_fit() < ALARM:
        return [
            "The measurements' spectrum is not that of the model. Likely causes are a flow, a "
            "strongly nonlinear reaction, driving noise that is not white, noise in the readings "
            "that is correlated, or a simulation whose implicitness is not given.",
            *_disagreement(free),
        ]
    doubts = _contradictions(measurements, sigma, free) + _disagreement(free)
    return doubts if measurements.noise or measurements.exposure else doubts + _implicit_steps(free)


def precision_doubts(relative_sd: float, free: JointFit) -> list[str]:
    """Where the intervals, which are asymptotic, are too wide to hold."""
    taken, row = free.likelihood.measurements, free.rows.mean(axis=0)
    alone = float(np.median(free.local_covariance[:, STEP, STEP])) ** 0.5
    if min(alone, relative_sd) > WIDEST_ALONE:
        doubt = "The record is too short for the intervals, which are asymptotic."
    elif relative_sd > WIDEST:
        doubt = (
            "The readings cannot tell diffusion from the reaction and the instrument. It takes a "
            "longer record, finer pixels, or a stated reaction, noise or exposure."
        )
    else:
        return []
    diffusion = np.exp(row[STEP]) * taken.probes.kernel.law.moment(1)
    if row[LOSS] > diffusion or taken.reaction_bias > WIDEST_ALONE:
        doubt += " At this delta the reaction outruns diffusion: lower delta."
    return [doubt]


def start_doubts(simulator: Simulator) -> tuple[str, ...]:
    """Where a simulated path's start, which the estimators neglect, may bias them."""
    equation, probes = simulator.equation, simulator.probes
    assert probes is not None
    if equation.starts_stationary or not probes.kernel.is_laplacian:
        return ()
    law, error = probes.kernel.law, relative_error(equation, probes)
    crossing = probes.delta**2 / equation.diffusivity_at(probes.centres).mean()
    bias = crossing * law.moment(-2) / (2 * law.moment(-1)) / equation.horizon
    if bias <= TOLERATED_BIAS * error * np.sqrt(law.moment(1) * law.moment(-1)):
        return ()
    return (
        "The path is not stationary at its start, which biases the estimators from X "
        "alone in so short a record. Lengthen the horizon, or lower delta.",
    )


def _disagreement(free: JointFit) -> list[str]:
    if free.likelihood.varying or free.uniformity() >= ALARM:
        return []
    return ["The locations disagree about the diffusivity. Estimate it as varying."]


def _implicit_steps(free: JointFit) -> list[str]:
    """Implicit Euler's damping passes for blur, but it also slows the decay, which lowers D."""
    taken, sd = free.likelihood.measurements, np.sqrt(free.covariance.diagonal())
    if taken.implicitness is not None or not 0 < 2 * sd[BLUR] < free.rows[0, BLUR]:
        return []
    steps = replace(taken, implicitness=1.0, noise=0.0, exposure=0.0)
    other = joint_fit(steps, varying=free.likelihood.varying)
    own, rival = (each.likelihood.log_posterior(each.rows, each.expected) for each in (free, other))
    # Finite elements sharpen by a sixth of a squared pixel, and differences not at all.
    sharpest = -free.likelihood.pixel / 6
    blur, reach = other.rows[0, BLUR], 2 * np.sqrt(other.covariance[BLUR, BLUR])
    change = np.mean(other.rows[:, STEP] - free.rows[:, STEP])
    explained = rival > own - AS_LIKELY and sharpest - reach < blur < reach
    if not (explained and change > TOLERATED_BIAS * sd[STEP]):
        return []
    return [
        "The readings look like the steps of an implicit Euler simulation, under which D is "
        f"{np.expm1(change):.0%} higher. If they are, give implicitness = 1. If they are not, "
        "state the noise or the exposure."
    ]


def _contradictions(taken: Measurements, sigma: float | None, free: JointFit) -> list[str]:
    row, sd = free.rows.mean(axis=0), np.sqrt(free.covariance.diagonal())
    sd[SCALE] += 2 * SIGMA_ROUNDING / CONTRADICTION
    sd[LOSS] += taken.reaction_bias * np.exp(row[STEP]) * taken.probes.kernel.law.moment(1)
    stated = [
        ("sigma", "sigma", sigma, SCALE, lambda value: np.log(value**2 * taken.dt)),
        ("The reaction's loss rate", "loss", taken.loss, LOSS, lambda value: value * taken.dt),
        ("The noise", "noise", taken.noise, NOISE, lambda value: value**2 * taken.pixel_volume),
        ("The exposure", "exposure", taken.exposure, EXPOSURE, lambda value: value / taken.dt),
    ]
    return [
        f"{label} is stated as {value:.3g}, but the measurements show "
        f"{free.nuisance()[name].value:.3g}. Leave it out to have it fitted."
        for label, name, value, index, parameter in stated
        if value is not None
        and name in free.nuisance()
        and abs(parameter(value) - row[index]) > CONTRADICTION * sd[index]
    ]
