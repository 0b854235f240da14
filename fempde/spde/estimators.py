"""Estimators of theta in dX = theta Lap X dt + sigma dW from local measurements.

Each solves its equation under the law of the samples as they were taken, so the time step adds
to its variance but not to its bias.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import integrate, interpolate, optimize

from fempde.arrays import Array
from fempde.bayes.estimate import Estimate
from fempde.errors import InputError
from fempde.spde.checks import require_positive
from fempde.spde.gaussian import Normal
from fempde.spde.joint import JointFit, joint_fit
from fempde.spde.joint_likelihood import LOSS, SCALE, STEP
from fempde.spde.likelihood import Likelihood
from fempde.spde.measurements import Measurements
from fempde.spde.sampling import Sampled
from fempde.spde.separation import edge_bias, variance_inflation

# Bounds on theta dt m(1) / delta^2, the time between samples over that of their correlation.
SLOWEST, FASTEST = 1e-9, 2.0
AGREEMENT = 5.0  # an estimator's root is sought within this factor of the joint fit
FASTEST_GIVEN_SIGMA = 1e6  # the variance of independent samples then tells theta


@dataclass(frozen=True)
class Diffusivity(Normal):
    """An estimate of theta, the coefficient D of the Laplacian.

    `sd` is the standard error, widened by `bias`: the size of the bias that the mesh, the pixels,
    a near edge or a nonlinear reaction may cause. `constant` is V, at this time step and for these
    locations. `interval` is the confidence interval, and `posterior.interval` the credible one.
    """

    method: str
    constant: float
    bias: float
    sigma: float | None = None
    posterior: Estimate | None = None


def augmented_mle(measurements: Measurements, *, fit: JointFit | None = None) -> Diffusivity:
    """Sum Int XL dX / Sum Int XL^2 dt, less the shares of the reaction and the instrument.

    It needs neither sigma nor well separated locations.

    Args:
        measurements: the series, with those of Lap K.
        fit: their `joint_fit`, if it is at hand. It gives what the measurements leave unknown.
    """
    numerators, denominators = augmented_sums(measurements)
    ratio = float(numerators.sum() / denominators.sum())
    if measurements.has_nuisance:
        return _given_nuisance(
            "augmented",
            fit or joint_fit(measurements),
            lambda sampled, _: sampled.augmented_ratio - ratio * measurements.tau,
            Sampled.augmented_variance,
        )
    theta = augmented_root(measurements, ratio)
    constant = measurements.sampled(theta).augmented_variance()
    rate = 0 if measurements.discrete_laplacian else measurements.probes.kernel.law.kappa
    return _with_error("augmented", measurements, theta, constant, rate)


def proxy_mle(
    measurements: Measurements, sigma: float | None = None, *, fit: JointFit | None = None
) -> Diffusivity:
    """The theta that gives X_k its mean square: m(-1) delta^2 sigma^2 M T / (2 Sum Int X^2 dt).

    Args:
        measurements: the series, under a kernel that is a Laplacian.
        sigma: the level of the driving noise. By default it is fitted.
        fit: their `joint_fit`, if it is at hand. It gives what the measurements leave unknown.
    """
    require_positive(sigma=sigma)
    probes, values = measurements.probes, measurements.values
    if not probes.kernel.is_laplacian:
        raise InputError(
            f"the proxy estimator needs a kernel that is the Laplacian of a function of compact "
            f"support, and {probes.kernel.name!r} is not. Use 'laplacian', or another estimator."
        )
    measurements.require_usable()
    square = float(np.mean(measurements.fluctuations(values) ** 2))
    if measurements.has_nuisance:
        return _given_nuisance(
            "proxy",
            fit or joint_fit(measurements, sigma),
            lambda sampled, scale: square - scale * sampled.mean_square / sampled.step,
            Sampled.proxy_variance,
        )
    square /= probes.delta**2
    increment = float(np.mean(np.diff(values, axis=0) ** 2)) / probes.delta**2

    def excess(theta: float) -> float:
        law = measurements.sampled(theta)
        if sigma is None:
            return law.mean_square_increment / law.mean_square - increment / square
        return square - sigma**2 * law.mean_square / theta

    theta = _root(excess, measurements, "proxy", FASTEST if sigma is None else FASTEST_GIVEN_SIGMA)
    law = measurements.sampled(theta)
    constant = law.proxy_variance(sigma is not None) * variance_inflation(probes, proxy=True)
    found = _with_error("proxy", measurements, theta, constant, 1 / probes.kernel.law.moment(-1))
    return replace(found, sigma=sigma or float(np.sqrt(square * theta / law.mean_square)))


def efficient_mle(
    measurements: Measurements,
    sigma: float | None = None,
    prior: Any = None,
    *,
    fit: JointFit | None = None,
) -> Diffusivity:
    """The maximiser of the likelihood, and the posterior.

    The likelihood is that of the X_k alone, unless the reaction or the instrument is to be fitted.

    Args:
        measurements: the series.
        sigma: the level of the driving noise. By default it is fitted.
        prior: a SciPy distribution of theta. The default is flat in log theta.
        fit: their `joint_fit`, if it is at hand.
    """
    require_positive(sigma=sigma)
    if measurements.has_nuisance:
        fit = fit or joint_fit(measurements, sigma)
        require_resolved(fit, "efficient")
        found = _from_fit("efficient", fit, float(fit.thetas[0]), 0.0)
        grid = np.log(found.value) + min(found.sd / found.value, 0.5) * np.linspace(-8, 8, 33)
        # An estimate's variance grows as theta, so the likelihood is normal in its square root.
        errors = 2 * (np.sqrt(np.exp(grid) * found.value) - found.value) / found.sd
        return replace(found, posterior=_posterior(grid, -(errors**2) / 2, prior))
    likelihood = Likelihood.of(measurements)
    first_moment = measurements.probes.kernel.law.moment(1)
    fastest = FASTEST if sigma is None else FASTEST_GIVEN_SIGMA
    ends = np.log([SLOWEST, 2 * fastest]) - np.log(first_moment * measurements.tau)

    def loss(log_theta: float) -> float:
        return -likelihood(np.exp(log_theta), sigma)

    # With sigma unknown the likelihood is flat towards both ends, so a scan finds the peak first.
    scan = np.linspace(ends[0], ends[1], 16)
    peak = int(np.argmin([loss(each) for each in scan]))
    bounds = scan[max(peak - 1, 0)], scan[min(peak + 1, len(scan) - 1)]
    theta = float(np.exp(optimize.minimize_scalar(loss, bounds=bounds).x))
    if peak == 0 or theta * first_moment * measurements.tau > fastest:
        raise _unresolved(measurements, "efficient", too_fast=peak > 0)
    ideal = measurements.sampled(theta).efficient_variance(sigma is not None)
    constant = ideal * variance_inflation(measurements.probes, proxy=False)
    edge = edge_bias(measurements.probes)
    found = _with_error("efficient", measurements, theta, constant, first_moment, edge)
    # The likelihood takes the locations as independent and the grid as exact, so it is tempered.
    temperature = (found.sd / standard_error(measurements, theta, ideal)) ** 2
    grid = np.log(theta) + min(found.sd / theta, 1) * np.linspace(-8, 8, 17)
    posterior = _posterior(grid, np.array([-loss(each) for each in grid]) / temperature, prior)
    return replace(found, sigma=sigma or likelihood.sigma(theta), posterior=posterior)


def standard_error(measurements: Measurements, theta: float, constant: float) -> float:
    """delta sqrt(theta V / (M T))."""
    probes = measurements.probes
    return float(probes.delta * np.sqrt(theta * constant / (len(probes) * measurements.horizon)))


def augmented_sums(measurements: Measurements) -> tuple[Array, Array]:
    """By location, Ito's sum of XL dX, and dt Sum XL (XL + XL') / 2."""
    if (laplacians := measurements.laplacians) is None:
        raise InputError("the augmented estimator needs the measurements with Lap K as well.")
    measurements.require_usable()
    laplacians = measurements.fluctuations(laplacians)
    before, after, values = laplacians[:-1], laplacians[1:], measurements.values
    numerators = np.einsum("nk,nk->k", before, np.diff(values, axis=0))
    products = np.einsum("nk,nk->k", before, before) + np.einsum("nk,nk->k", before, after)
    return numerators, measurements.dt * products / 2


def augmented_root(measurements: Measurements, ratio: float) -> float:
    """The theta under which the sums have this ratio."""

    def excess(theta: float) -> float:
        return measurements.sampled(theta).augmented_ratio - ratio * measurements.tau

    return _root(excess, measurements, "augmented", FASTEST)


def grid_bias(measurements: Measurements, method: str, rate: float, relative_sd: float) -> float:
    """rate (h / delta)^2 / 12, relative to theta. Its sign depends on how the grid came about."""
    spacing, delta = measurements.spacing, measurements.probes.delta
    bias = rate * (spacing / delta) ** 2 / 12
    if bias > relative_sd:
        raise InputError(
            f"a grid of spacing {spacing:.3g} is too coarse for the {method} estimator: it may "
            f"bias it by {bias:.1%}, against a standard error of {relative_sd:.1%}. It needs a "
            f"spacing of {spacing * np.sqrt(relative_sd / bias):.3g} or finer, or delta of at "
            f"least {delta * np.cbrt(bias / relative_sd):.3g}."
        )
    return float(bias)


def require_resolved(fit: JointFit, method: str) -> None:
    """Refuses a fit by which successive frames are all but independent."""
    taken = fit.likelihood.measurements
    steps = np.exp(fit.rows[:, STEP])
    if np.median(steps) * taken.probes.kernel.law.moment(1) + fit.rows[0, LOSS] > FASTEST:
        raise _unresolved(taken, method, too_fast=True)


def _given_nuisance(
    method: str,
    fit: JointFit,
    excess: Callable[[Sampled, float], float],
    constant: Callable[[Sampled], float],
) -> Diffusivity:
    """The root in theta of `excess`, a function of the law and sigma^2 dt, at the fit's nuisance.

    The fit is efficient, so this root has its variance, plus the part of the equation's own that
    the fit's scores do not explain: V - t^T C t, where t is the equation's gradient.
    """
    require_resolved(fit, method)
    likelihood, row = fit.likelihood, fit.rows[0]
    taken = likelihood.measurements

    def at(row: Array) -> float:
        return excess(likelihood.sampled(row), np.exp(row[SCALE]))

    def at_step(log_step: float) -> float:
        return at(np.r_[log_step, row[1:]])

    low, high = row[STEP] - np.log(AGREEMENT), row[STEP] + np.log(AGREEMENT)
    if not at_step(low) < 0 < at_step(high):
        raise InputError(
            f"the {method} estimator finds no diffusivity within a factor of {AGREEMENT:g} of the "
            "likelihood's. The record is too short or too noisy for it, or the model does not fit."
        )
    theta = float(np.exp(optimize.brentq(at_step, low, high, xtol=1e-6)) / taken.tau)
    nudges = likelihood.nudges(fit.rows)
    gradient = (np.array([at(each) for each in row + np.diag(nudges)]) - at(row)) / nudges
    gradient /= gradient[STEP]
    fitted = float(fit.thetas[0])
    own = (standard_error(taken, fitted, constant(likelihood.sampled(row))) / fitted) ** 2
    return _from_fit(method, fit, theta, max(float(own - gradient @ fit.covariance @ gradient), 0))


def _from_fit(method: str, fit: JointFit, theta: float, excess: float) -> Diffusivity:
    """`excess` is added to the fit's variance of log theta."""
    taken, fitted = fit.likelihood.measurements, float(fit.thetas[0])
    uneven = np.mean(fit.gains**2) / np.mean(fit.gains) ** 2  # bright locations count for more
    inflation = uneven * variance_inflation(taken.probes, proxy=method == "proxy")
    sd = fitted * np.sqrt((fit.covariance[STEP, STEP] + excess) * inflation)
    bias = fitted * (edge_bias(taken.probes) + taken.reaction_bias)
    sigma = float(np.sqrt(np.exp(fit.rows[0, SCALE]) / taken.dt))
    constant = float(sd / standard_error(taken, theta, 1.0)) ** 2
    return Diffusivity(theta, float(np.hypot(sd, bias)), method, constant, bias, sigma)


def _with_error(
    method: str,
    measurements: Measurements,
    theta: float,
    constant: float,
    rate: float,
    edge: float = 0.0,
) -> Diffusivity:
    sd = standard_error(measurements, theta, constant)
    bias = theta * (grid_bias(measurements, method, rate, sd / theta) + edge)
    bias += theta * measurements.reaction_bias
    return Diffusivity(theta, float(np.hypot(sd, bias)), method, constant, bias)


def _root(
    increasing: Callable[[float], float], measurements: Measurements, method: str, fastest: float
) -> float:
    unit = 1 / (measurements.probes.kernel.law.moment(1) * measurements.tau)
    low, high = SLOWEST * unit, fastest * unit
    if measurements.implicitness is not None and measurements.implicitness < 0.5:
        high = min(high, unit / 4)  # beyond it such a scheme is unstable within the kernel's band
    if not increasing(low) < 0 < increasing(high):
        raise _unresolved(measurements, method, too_fast=increasing(low) < 0)
    root = optimize.brentq(lambda log: increasing(np.exp(log)), np.log(low), np.log(high))
    return float(np.exp(root))


def _unresolved(measurements: Measurements, method: str, too_fast: bool) -> InputError:
    if not too_fast:
        return InputError(
            f"the {method} estimator finds no diffusion: the measurements do not relax within "
            "the record. It needs a longer record or a smaller delta."
        )
    delta, first_moment = measurements.probes.delta, measurements.probes.kernel.law.moment(1)
    return InputError(
        f"times {measurements.dt:.3g} apart are too coarse for the {method} estimator: one "
        f"measurement is all but independent of the next. It needs dt below "
        f"{delta**2 / first_moment:.3g} / D, which here is under {measurements.dt / FASTEST:.3g}, "
        "or a larger delta."
    )


def _posterior(log_thetas: Array, log_likelihoods: Array, prior: Any) -> Estimate:
    fine = np.linspace(log_thetas[0], log_thetas[-1], 2001)
    log_density = interpolate.CubicSpline(log_thetas, log_likelihoods)(fine)
    if prior is not None:
        log_density = log_density + prior.logpdf(np.exp(fine)) + fine
    if not 0 < np.argmax(log_density) < len(fine) - 1:
        raise InputError(
            f"the prior contradicts the data, which put the diffusivity between "
            f"{np.exp(fine[0]):.3g} and {np.exp(fine[-1]):.3g}."
        )
    mass = integrate.cumulative_trapezoid(np.exp(log_density - log_density.max()), initial=0)
    return Estimate(np.exp(np.interp((np.arange(2000) + 0.5) / 2000, mass / mass[-1], fine)))
