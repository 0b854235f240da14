"""The estimators of the diffusivity have the variance and the coverage of their theory.

Run the slow tests with `-m slow -s` to see their figures.
"""

from functools import cache

import numpy as np
import pytest
from scipy import fft, linalg, stats
from spde.monte_carlo import assert_covers, assert_mean, assert_variance, covers

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.runtime.ranks import generator
from fempde.spde import (
    Design,
    HeatEquation,
    Kernel,
    Likelihood,
    Scheme,
    Simulator,
    augmented_mle,
    diffusivity_by_location,
    diffusivity_profile,
    efficient_mle,
    proxy_mle,
)
from fempde.spde.sampling import Sampled

THETA, SIGMA, REPLICATES = 0.1, 2.0, 400
# kappa, V_aug, 1/I and V_proxy of the default kernel, by dimension.
THEORY = {1: (39.9, 0.066667, 0.12174, 0.15030), 2: (48.0, 0.053030, 0.085967, 0.096385)}


def simulator(delta, locations, horizon, scheme=None, dimension=1, kernel="laplacian", theta=THETA):
    equation = HeatEquation(Domain.box([[0, 1]] * dimension), theta, SIGMA, horizon)
    return Simulator(equation, Design(delta, locations, kernel), scheme, fields=False)


def paths(simulator, count=REPLICATES):
    return (simulator.run(generator(0, k)).measurements for k in range(count))


@cache
def long_path():
    return next(paths(simulator(0.05, 4, 5.0)))


def every_estimate(measurements):
    return [
        augmented_mle(measurements),
        *(
            each(measurements, sigma)
            for sigma in (SIGMA, None)
            for each in (efficient_mle, proxy_mle)
        ),
    ]


def test_every_estimator_finds_the_diffusivity_with_the_error_of_its_theory():
    estimates = every_estimate(long_path())
    for each in estimates:
        assert abs(each.value - THETA) < 3 * each.sd
    constants = np.array(THEORY[1][1:]) * [1.05, 1, 1]
    expected = 0.05 * np.sqrt(THETA * constants / (4 * 5.0))
    assert [each.sd for each in estimates[:3]] == pytest.approx(expected, rel=0.03)
    assert [each.sigma for each in estimates[3:]] == pytest.approx([SIGMA] * 2, rel=0.003)


@pytest.mark.parametrize("implicitness", [None, 0.5, 1.0])
def test_a_long_step_biases_no_estimator(implicitness):
    # theta tau kappa is 0.8, at which the textbook augmented estimator is 30% or more too low.
    scheme = Scheme(0.02 * 0.1**2 / THETA, implicitness)
    for each in every_estimate(next(paths(simulator(0.1, 2, 160.0, scheme)))):
        assert abs(each.value - THETA) < 3 * each.sd < 0.05 * THETA


@pytest.mark.parametrize("kernel", ["laplacian", "polynomial"])
def test_the_mean_periodogram_is_that_of_frames_averaged_from_the_toeplitz_covariance(kernel):
    law, step, loss, noise, exposure, length = Kernel.of(kernel).law, 0.01, 0.05, 0.3, 0.6, 20
    within = exposure * (np.arange(200) + 0.5) / 200
    lags = np.abs(np.arange(length)[:, None] + (within[:, None] - within).ravel())
    decays, grid = step * law.rates + loss, np.linspace(0, length**0.5, 4000) ** 2
    covariances = np.exp(-np.outer(grid, decays)) @ (law.weights * step / (2 * decays))
    covariance = linalg.toeplitz(np.interp(lags, grid, covariances).mean(axis=1))
    expected = fft.dctn(covariance, norm="ortho").diagonal()[1:] + noise * step
    k = np.arange(1, length)
    sampled = Sampled(law, step, loss=loss, noise=noise, exposure=exposure)
    found = sampled.cosine_power(np.pi * k / length, (-1.0) ** k, length)[:, 0]
    assert found == pytest.approx(expected, rel=2e-4)


def test_the_posterior_is_normal_and_weighs_a_prior_by_its_precision():
    flat = efficient_mle(long_path(), SIGMA)
    assert flat.posterior.interval() == pytest.approx(flat.interval(), abs=0.05 * flat.sd)
    prior = stats.norm(flat.value + 2 * flat.sd, flat.sd)
    posterior = efficient_mle(long_path(), SIGMA, prior).posterior
    assert posterior.mean == pytest.approx(flat.value + flat.sd, abs=0.05 * flat.sd)
    assert posterior.sd == pytest.approx(flat.sd / np.sqrt(2), rel=0.02)
    with pytest.raises(InputError, match="prior contradicts"):
        efficient_mle(long_path(), SIGMA, stats.uniform(1, 1))


def test_the_proxy_estimator_refuses_a_kernel_that_is_no_laplacian():
    with pytest.raises(InputError, match="Laplacian of a function of compact support"):
        proxy_mle(next(paths(simulator(0.2, 1, 1.0, kernel="x*(1 - x^2)^4"))), SIGMA)


def test_samples_too_far_apart_are_refused_with_the_step_needed():
    measurements = next(paths(simulator(0.05, 4, 50.0, Scheme(0.02))))
    for estimator in (augmented_mle, efficient_mle, proxy_mle):
        with pytest.raises(InputError, match=r"too coarse.*needs dt below"):
            estimator(measurements)
    known = proxy_mle(measurements, SIGMA)
    assert abs(known.value - THETA) < 3 * known.sd


def test_a_varying_diffusivity_is_found_at_each_location_and_between_them():
    measurements = next(paths(simulator(0.03, 12, 0.5, theta="0.1 + 0.1*x")))
    local, smooth = diffusivity_by_location(measurements), diffusivity_profile(measurements, [0.5])
    errors = (local.values - 0.1 - 0.1 * local.points[:, 0]) / local.sd
    assert stats.chi2.sf(errors @ errors, 12) > 0.003
    assert abs(smooth.values[0] - 0.15) < 3 * smooth.sd[0] < 3 * local.sd[6]
    assert local.uniformity() < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dimension", "count", "delta", "horizon", "scheme"),
    [
        (1, 1, 0.1, 4.0, Scheme(implicitness=0.5)),
        (1, 8, 0.04, 0.2, Scheme(implicitness=0.5)),
        (2, 4, 0.15, 2.5, Scheme(exact=True)),
    ],
)
def test_variance_coverage_and_likelihood_ratio_are_as_in_theory(
    dimension, count, delta, horizon, scheme
):
    made, u = simulator(delta, count, horizon, scheme, dimension), 0.1 / np.sqrt(horizon)
    estimates, ratios = [], []
    for measurements in paths(made):
        estimates.append(every_estimate(measurements))
        likelihood = Likelihood.of(measurements)
        ratios.append(
            likelihood(THETA + u * delta / np.sqrt(count), SIGMA) - likelihood(THETA, SIGMA)
        )
    kappa, *constants = THEORY[dimension]
    constants[0] *= 1 + THETA * made.dt / delta**2 * kappa
    constants += [np.mean([row[k].constant for row in estimates]) for k in (3, 4)]
    names = ["augmented", "efficient", "proxy", "efficient, sigma fitted", "proxy, sigma fitted"]
    for name, constant, column in zip(names, constants, zip(*estimates)):
        values = np.array([each.value for each in column])
        variance = THETA * constant * delta**2 / (count * horizon)
        assert_variance(values, variance, name)
        # The others divide by a mean square, so it is their reciprocals that are unbiased.
        errors = (values - THETA) * (1 if name == "augmented" else THETA / values)
        assert_mean(errors / np.sqrt(variance), 0, "  bias over sd")
        assert_covers([covers(each.interval(), THETA) for each in column], "  coverage")
    assert_covers([covers(row[1].posterior.interval(), THETA) for row in estimates], "credible")
    limit = u**2 * horizon / (THEORY[dimension][2] * THETA)
    assert_mean(ratios, -limit / 2, "log-likelihood ratio")
    assert_variance(np.array(ratios), limit, "its variance")


@pytest.mark.slow
def test_the_error_falls_like_delta_over_the_root_of_the_number_of_locations():
    designs = np.array([(0.2, 1), (0.1, 1), (0.05, 1), (0.1, 4), (0.05, 8)])
    errors = []
    for delta, count in designs:
        made = simulator(delta, int(count), 2.0, Scheme(0.005 * delta**2 / THETA))
        values = [
            [
                augmented_mle(each).value,
                efficient_mle(each, SIGMA).value,
                proxy_mle(each, SIGMA).value,
            ]
            for each in paths(made)
        ]
        errors.append(np.sqrt(np.mean((np.array(values) - THETA) ** 2, axis=0)))
    fit = np.linalg.pinv(np.column_stack([np.ones(len(designs)), np.log(designs)]))[1:]
    slopes, error = fit @ np.log(errors), np.linalg.norm(fit, axis=1) / np.sqrt(2 * REPLICATES)
    print(f"powers of delta and of M:\n{slopes} +- {error}")
    assert np.all(np.abs(slopes - [[1], [-0.5]]) < 3 * error[:, None])


@pytest.mark.slow
def test_the_intervals_cover_a_varying_diffusivity():
    def truth(x):
        return 0.1 + 0.05 * np.sin(2 * np.pi * x[0])

    made = simulator(0.02, 24, 0.05, Scheme(8e-6), theta=truth)
    exact, step = truth(made.probes.centres.T), made.dt / 0.02**2
    profiles = [(diffusivity_by_location(m), diffusivity_profile(m)) for m in paths(made)]
    local, smooth = zip(*profiles)
    variances = exact * 0.066667 * (1 + exact * step * 39.9) * 0.02**2 / 0.05
    squares = [np.mean((each.values - exact) ** 2 / variances) for each in local]
    assert_mean(squares, 1, "mean square error over theory")
    for name, found in (("by location", local), ("smoothed", smooth)):
        hits = np.array([covers(each.interval(), exact) for each in found])
        print(f"{name}: worst location {hits.mean(axis=0).min():.3f}")
        assert_covers(hits.mean(axis=1), name)
    assert np.mean([each.sd for each in smooth]) < 0.8 * np.mean([each.sd for each in local])


@pytest.mark.slow
def test_the_intervals_cover_with_close_kernels_that_are_no_laplacians():
    made = simulator(0.06, 8, 4.0, Scheme(0.01 * 0.06**2 / THETA), kernel="polynomial")
    estimates = [(augmented_mle(each), efficient_mle(each, SIGMA)) for each in paths(made)]
    for column in zip(*estimates):
        assert_covers([covers(each.interval(), THETA) for each in column], column[0].method)
