"""Posteriors against quadrature, and against the priors that they were calibrated under."""

import numpy as np
import oracles
import pytest
from numpy import cos, exp, pi, sin
from oracles import errors_off, midpoints
from scipy import stats
from scipy.special import softmax
from workflows.experiments import RING, RING_TRUTH, TORUS, read

import fempde
from fempde import Design, Domain, InputError, Prior, Problem

WAVE = Problem(Domain.box([0, 1], periodic=True, cells=8, degree=4), initial="2 + cos(2*pi*x)")
GRID = {"x": midpoints(6), "times": np.arange(1, 9) / 8}


def wave(theta, f):
    theta, f = (np.asarray(each)[..., None, None] for each in (theta, f))
    t = GRID["times"][:, None]
    return exp(-f * t) * (2 + cos(2 * pi * GRID["x"]) * exp(-2 * pi**2 * theta * t))


def weights_of(readings, thetas, fs, log_prior):
    residuals = (wave(thetas, fs) - readings.values.reshape(6, 8).T) / readings.noise
    return softmax(log_prior - (residuals**2).sum(axis=(-2, -1)) / 2)


def assert_moments(draws, values, weights):
    mean = np.sum(weights * values)
    assert errors_off(draws, mean) < 4
    assert errors_off((draws - mean) ** 2, np.sum(weights * (values - mean) ** 2)) < 4


@pytest.mark.parametrize("noise", [0.02, 1.0], ids=["strong", "weak"])
def test_the_sampler_agrees_with_quadrature_when_f_is_constant(noise):
    """With a typical f of 4a, the prior makes f = a softplus(F) with F ~ N(4, 4^2)."""
    readings = read(wave(0.1, 1), noise, **GRID)
    prior = Prior(theta=(0.02, 0.5), absorption="constant", typical=2.0)
    result = fempde.fit(WAVE, readings, prior=prior, ess=1500)
    F = np.linspace(-16, 16, 801) if noise == 1 else np.linspace(1.5, 2.2, 201)
    thetas, fs = 0.02 * 25 ** midpoints(200)[:, None], 0.5 * np.logaddexp(0, F)
    weights = weights_of(readings, thetas, fs, -((F - 4) ** 2) / 32)
    assert_moments(result.draws["theta"], thetas, weights)
    assert_moments(result.absorption.constant.samples, fs, weights)
    assert result.trusted == (noise < 1)


@pytest.mark.parametrize("method", ["hmc", "laplace"])
def test_a_scipy_prior_shapes_the_posterior_when_f_is_known(method):
    law, readings = stats.gamma(30, scale=0.004), read(wave(0.1, 1), 0.1, **GRID)
    result = fempde.fit(WAVE, readings, prior=Prior(theta=law, absorption=1), method=method)
    thetas = np.linspace(0.03, 0.25, 500)
    assert_moments(
        result.draws["theta"], thetas, weights_of(readings, thetas, 1, law.logpdf(thetas))
    )
    assert result.absorption is None


def test_f_alone_is_inferred_when_theta_is_fixed():
    readings, F = read(wave(0.1, 1), 0.2, **GRID), np.linspace(-3, 5, 500)
    prior = Prior(theta=0.1, absorption="constant", typical=2.0, f_min=0.3)
    result = fempde.fit(WAVE, readings, prior=prior)
    fs = 0.3 + 0.5 * np.logaddexp(0, F)
    weights = weights_of(readings, 0.1, fs, -((F - 4) ** 2) / 32)
    assert_moments(result.absorption.constant.samples, fs, weights)
    assert result.theta.interval() == pytest.approx((0.1, 0.1))
    assert result.trusted


def test_without_data_the_rescaled_prior_is_the_theorem_s():
    """On a ring of length 2, where a mode of norm one is not a mode of mean square one."""
    problem = Problem(Domain.box([0, 2], periodic=True), initial="2 + cos(pi*x)")
    prior = Prior(theta=0.1, kind="rescaled", alpha=5, n=1e6, length=0.2, modes=5)
    result = fempde.fit(problem, read(wave(0.1, 1), 1e4, **GRID), prior=prior, ess=4000)
    F = np.log(np.expm1(result.absorption.draws(np.array([[0.3], [0.8]])))).T.reshape(2, 4, -1)
    k = np.arange(-2, 3)
    variances = 1e6 ** (-2 / 30) * (1 + 0.04 * (pi * k) ** 2) ** -5 / 2
    assert errors_off(F[0] ** 2, variances.sum()) < 4
    assert errors_off((F[0] - F[1]) ** 2, 2 * variances @ (1 - cos(pi * k / 2))) < 4


@pytest.mark.parametrize(("dimension", "least"), [(1, 4.5), (2, 6), (3, 7.5)])
def test_the_rescaled_prior_has_the_theorem_s_smoothness_and_needs_a_continuous_f(dimension, least):
    assert Prior(kind="rescaled").smoothness(dimension) > least
    with pytest.raises(InputError, match="alpha"):
        Prior(kind="rescaled", alpha=dimension / 2).smoothness(dimension)


def test_the_theorem_s_prior_with_unit_constants_is_wrong_and_the_default_is_not():
    readings = fempde.simulate(RING, Design.white_noise(1e8), **RING_TRUTH)
    default = fempde.fit(RING, readings, method="laplace")
    rescaled = fempde.fit(RING, readings, prior=Prior(kind="rescaled"), method="laplace")
    assert abs(default.theta.mean - 0.1) < 4 * default.theta.sd
    assert default.theta.sd == pytest.approx((1e8 * 0.31439812) ** -0.5, rel=0.05)
    assert default.trusted
    assert abs(rescaled.theta.mean - 0.1) > 20 * rescaled.theta.sd
    assert "The stated prior on f moves" in rescaled.doubts[0]


def test_a_study_scores_its_replicates_against_the_theorem():
    options = {"replicates": 6, "method": "laplace", **RING_TRUTH}
    study = fempde.study("coverage", RING, Design.white_noise(1), n=[1e4, 1e8], **options)
    weak, strong = study.rows
    assert strong["sd_over_efficient"] == pytest.approx(1, abs=0.05)
    assert strong["total_variation"] < min(0.1, weak["total_variation"])
    assert all(strong[key] < weak[key] for key in ("error_u", "error_theta", "error_F"))
    covered = [each["lower"] <= 0.1 <= each["upper"] for each in study.replicates[6:]]
    assert strong["coverage"] == np.mean(covered)
    assert len({each["mean"] for each in study.replicates}) == 12


@pytest.mark.slow
def test_ranks_are_uniform_when_the_truth_is_drawn_from_a_fixed_prior():
    problem = Problem(TORUS, initial=oracles.ring_u0)
    prior = Prior(theta=(0.03, 0.3), amplitude=0.4, length=0.1, typical=1.6, modes=5)
    rng, x, times = np.random.default_rng(0), midpoints(8), np.arange(1, 7) / 6
    k = 2 * pi * np.arange(1, 3)
    shares = (1 + 0.01 * k**2) ** -1.5
    ranks = []
    for seed in range(300):
        theta, level = 0.03 * 10 ** rng.random(), rng.normal(4, 4)
        a, b = rng.normal(0, np.sqrt(shares / shares.sum()), (2, 2))

        def f(x, level=level, a=a, b=b):
            return 0.4 * np.logaddexp(
                0, level + cos(np.outer(x[0], k)) @ a + sin(np.outer(x[0], k)) @ b
            )

        exact = oracles.on_torus(theta, f, oracles.ring_u0, x[:, None], times)
        readings = read(exact, 0.1, x=x, times=times, seed=seed + 1)
        result = fempde.fit(problem, readings, prior=prior, ess=200, seed=seed)
        at_point = result.absorption.draws(np.array([[0.3]]))
        ranks.append([np.mean(result.draws["theta"] < theta), np.mean(at_point < f([[0.3]]))])
    for each in np.transpose(ranks):
        assert stats.kstest(each, "uniform").pvalue > 1e-3
        assert errors_off((each[None] - 0.5) ** 2, 1 / 12) < 4
