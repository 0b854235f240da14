import pickle
from dataclasses import replace

import numpy as np
import pytest
from bayes.targets import (
    ALONE,
    FIRST,
    NONE,
    banana,
    conditioned,
    hierarchy,
    linear,
    quadrature,
    standard_prior,
)
from oracles import errors_off
from scipy.signal import lfilter
from scipy.special import softmax

from fempde.bayes import sampler as sampling
from fempde.bayes.diagnostics import Diagnostics
from fempde.bayes.hamiltonian import SplitHamiltonian
from fempde.bayes.mixture import Mixture
from fempde.bayes.sampler import Sampler


def started(likelihood, prior=None, quadratic=None, seed=0, guide=None):
    prior, quadratic = prior or standard_prior(2), quadratic or likelihood.about(likelihood.mode(2))
    sampler = Sampler(likelihood, prior, ALONE, quadratic, prior.whole.guess, FIRST, guide)
    sampler.start(4, seed)
    return sampler


def assert_moments(draws, mean, covariance):
    for i in range(len(mean)):
        assert errors_off(draws[..., i], mean[i]) < 4
        for j in {0, i}:
            product = (draws[..., i] - mean[i]) * (draws[..., j] - mean[j])
            assert errors_off(product, covariance[i, j]) < 4


def assert_agrees_with_quadrature(draws, likelihood):
    points, weights = quadrature(likelihood)
    assert_moments(draws, weights @ points, np.cov(points.T, aweights=weights, bias=True))


@pytest.mark.parametrize("stiffness", [1.0, 0.4, 3.0])
def test_moments_agree_with_a_gaussian_target_even_from_a_wrong_quadratic(stiffness):
    matrix, data, _ = hierarchy()
    likelihood = linear(matrix, data)
    quadratic = likelihood.about(likelihood.mode(8))
    quadratic = replace(quadratic, hessian=stiffness * quadratic.hessian)
    sampler = started(likelihood, standard_prior(8), quadratic)
    assert sampler.run(1000).reach(1000)
    assert_moments(sampler.draws, *conditioned(matrix, data, np.zeros(8), np.ones(8))[1:])


def test_a_gaussian_target_costs_one_gradient_a_draw_and_rejects_none():
    sampler = started(banana(bend=0))
    found = sampler.run(1000)
    assert sampler.acceptance == pytest.approx(1)
    assert sum(chain.gradients for chain in sampler.chains) < 1.5 * found.ess


def test_the_statistics_of_a_draw_are_its_density_and_its_energy():
    likelihood = banana()
    sampler = started(likelihood)
    sampler.run(300)
    found, x = sampler.statistics, sampler.draws.reshape(-1, 2)
    density = [-likelihood.misfit(each)[0] - each @ each / 2 for each in x]
    assert np.ptp(found["lp"].ravel() - density) < 1e-9
    assert errors_off(found["energy"] + found["lp"], 1) < 4  # half a chi-squared of two
    assert found["diverging"].dtype == bool
    assert found["n_steps"].min() >= 1


def test_moments_agree_with_quadrature_on_a_bent_target():
    sampler = started(banana())
    assert sampler.run(1500).reach(1500)
    assert_agrees_with_quadrature(sampler.draws, banana())


@pytest.mark.parametrize(("bend", "serves"), [(0.15, True), (-2.0, False)])
def test_a_wrong_guide_changes_only_the_cost(bend, serves):
    sampler = started(banana(0.3), guide=banana(bend).misfit)
    assert sampler.run(1000).reach(1000)
    assert_agrees_with_quadrature(sampler.draws, banana(0.3))
    assert sampler.tuning.guided == serves
    if serves:
        assert sum(chain.gradients for chain in sampler.chains) < 1.3 * sampler.drawn


@pytest.mark.parametrize(("stiffness", "guided"), [(1.0, False), (0.5, False), (0.5, True)])
def test_the_uncertainty_of_a_hyperparameter_reaches_the_draws(stiffness, guided):
    matrix, data, prior = hierarchy()
    logs = np.linspace(-3, 2, 101)
    laws = [conditioned(matrix, data, prior.mean, prior.variance(h)) for h in logs[:, None]]
    evidence, means, covariances = map(np.array, zip(*laws))
    weights = softmax(evidence - (logs + 0.5) ** 2 / 2)
    covariance = np.tensordot(weights, covariances, 1) + np.cov(means.T, aweights=weights, ddof=0)

    likelihood = linear(matrix, data)
    quadratic = likelihood.about(weights @ means)
    wrong = replace(quadratic, hessian=stiffness * quadratic.hessian)
    guide = replace(quadratic, hessian=0.85 * quadratic.hessian) if guided else None
    sampler = started(likelihood, prior, wrong, guide=guide)
    sampler.run(2000)
    assert sampler.tuning.guided == guided
    assert_moments(sampler.draws, weights @ means, covariance)
    assert_moments(
        sampler.hypers, [weights @ logs], np.cov(logs, aweights=weights, ddof=0)[None, None]
    )


@pytest.fixture
def kernel():
    likelihood = banana()
    quadratic = likelihood.about(np.array([0.1, 0.4]))
    return SplitHamiltonian(
        likelihood.misfit, Mixture.about(quadratic, standard_prior(2), np.zeros(0), FIRST, NONE)
    )


def flow(kernel, phase, steps):
    state, momentum = kernel.state(0, phase[:2]), phase[2:]
    for _ in range(steps):
        state, momentum = kernel.step(state, momentum, 1.2 / steps, 0)
    return np.r_[state.z, momentum]


PHASE = np.array([0.3, -0.8, 1.1, 0.5])


def test_a_path_retraces_itself_when_its_momentum_is_flipped(kernel):
    flip = np.array([1, 1, -1, -1])
    assert flip * flow(kernel, flip * flow(kernel, PHASE, 5), 5) == pytest.approx(PHASE, abs=1e-11)


def test_a_path_keeps_volume(kernel):
    columns = [flow(kernel, PHASE + h, 5) - flow(kernel, PHASE - h, 5) for h in 1e-6 * np.eye(4)]
    assert np.linalg.det(np.array(columns) / 2e-6) == pytest.approx(1, abs=1e-7)


def test_the_error_in_the_true_energy_is_of_second_order(kernel):
    def energy(phase):
        x = kernel.mixture.position(0, phase[:2])
        return kernel.misfit(x)[0] + (x @ x + phase[2:] @ phase[2:]) / 2

    coarse, fine = (energy(flow(kernel, PHASE, steps)) - energy(PHASE) for steps in (40, 80))
    assert coarse / fine == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("failure", [np.inf, np.nan])
def test_proposals_at_which_the_model_fails_are_rejected_and_counted(failure):
    failed = []

    def fails(x):
        failed.append(x[1] > 1)
        return failed[-1]

    sampler = started(replace(banana(bend=0), fails=fails, failure=failure))
    failed.clear()
    sampler.run(1000)
    assert sum(chain.failures for chain in sampler.chains) == sum(failed) > 50
    assert sampler.draws[..., 1].max() <= 1
    assert_agrees_with_quadrature(sampler.draws, replace(banana(bend=0), fails=fails))


def test_a_chain_that_never_moves_is_flagged():
    draws = np.random.default_rng(0).standard_normal((4, 500, 1))
    assert Diagnostics.of(draws).reach(1000)
    draws[2] = 0.0
    assert Diagnostics.of(draws).stuck
    assert not Diagnostics.of(draws).reach(1)


def test_chains_that_disagree_are_flagged():
    draws = np.random.default_rng(0).standard_normal((4, 500, 1))
    draws[0] += 0.6
    assert not Diagnostics.of(draws).reach(1)


@pytest.mark.parametrize("unit", [1, 1e-20])
def test_the_effective_sample_size_is_that_of_an_autoregression(unit):
    draws = lfilter([unit], [1, -0.6], np.random.default_rng(0).standard_normal((4, 10_000)))
    assert Diagnostics.of(draws[..., None]).ess == pytest.approx(40_000 * 0.4 / 1.6, rel=0.15)


@pytest.mark.parametrize("length", [51, 400])
@pytest.mark.parametrize("kept", [-0.5, 0.3, 0.99])
def test_the_diagnostics_are_those_of_arviz(kept, length):
    from arviz_stats.base import array_stats

    noise = np.random.default_rng(0).standard_t(5, (4, length))
    draws = lfilter([1], [1, -kept], noise).round(1)  # with ties, as rejections make them
    found = Diagnostics.of(draws[..., None])
    assert found.ess == pytest.approx(min(array_stats.ess(draws, method=m) for m in ("bulk", "sd")))
    assert found.rhat == pytest.approx(array_stats.rhat(draws), rel=1e-3)


def test_chains_differ_from_each_other_and_repeat_from_the_seed():
    first, again, other = samplers = [started(banana(bend=0.2), seed=seed) for seed in (1, 1, 2)]
    for sampler in samplers:
        sampler.run(50)
    assert np.array_equal(first.draws, again.draws)
    assert len({*first.draws[:, 20, 0], *other.draws[:, 20, 0]}) == 8


@pytest.mark.parametrize(
    "guide", [None, pytest.param(banana(bend=1.8, sd=0.25).misfit, marks=pytest.mark.slow)]
)
def test_a_run_resumes_from_any_pause_to_exactly_the_same_draws(monkeypatch, guide):
    monkeypatch.setattr(sampling, "SECONDS_BETWEEN_PAUSES", 0.004)
    likelihood, saved = banana(bend=2, sd=0.25), []
    sampler = started(likelihood, guide=guide)
    sampler.run(100, lambda at: saved.append((at.tuning.warm, pickle.dumps(at.to_plain()))))
    warming = sum(not warm for warm, _ in saved)
    assert sampler.tuning.repairs > 0
    for index in (0, warming // 2, warming - 1, warming, -1):
        plain = pickle.loads(saved[index][1])
        resumed = Sampler.from_plain(likelihood, standard_prior(2), ALONE, plain, guide)
        resumed.run(100)
        assert np.array_equal(resumed.draws, sampler.draws)
