"""The mode, the evidence and the Gaussians about them, against SciPy and against quadrature."""

import numpy as np
import pytest
from bayes.targets import (
    ALONE,
    FIRST,
    NONE,
    Squares,
    banana,
    conditioned,
    hierarchy,
    linear,
    quadrature,
)
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from fempde.bayes.descent import descend
from fempde.bayes.evidence import learn
from fempde.bayes.gaussian import Gaussian
from fempde.bayes.laplace import profile_heights, recentre
from fempde.bayes.mixture import Mixture

STANDARD = np.zeros(2), np.ones(2)


def test_the_posterior_and_evidence_of_a_linear_model_are_exact():
    matrix, data, prior = hierarchy()
    variance = prior.variance(np.array([0.3]))
    found = Gaussian.posterior(linear(matrix, data).about(np.arange(8.0)), prior.mean, variance)
    evidence, mean, covariance = conditioned(matrix, data, prior.mean, variance)
    assert found.log_evidence == pytest.approx(evidence, abs=1e-8)
    assert found.mean == pytest.approx(mean, abs=1e-9)
    assert found.root @ found.root.T == pytest.approx(covariance, abs=1e-9)


@pytest.mark.parametrize("start", [-2.9, 1.9])
def test_learning_finds_the_hyperparameter_that_scipy_finds(start):
    matrix, data, prior = hierarchy()

    def depth(log):
        evidence = conditioned(matrix, data, prior.mean, prior.variance(np.array([log])))[0]
        return (log + 0.5) ** 2 / 2 - evidence

    (found,), _ = learn(linear(matrix, data).about(np.zeros(8)), prior, np.array([start]))
    assert depth(found) - minimize_scalar(depth, bounds=(-3, 2)).fun < 0.03


def test_the_mixture_s_quantiles_integrate_over_the_hyperparameter():
    matrix, data, prior = hierarchy()
    logs = np.linspace(-3, 2, 101)
    laws = [conditioned(matrix, data, prior.mean, prior.variance(h)) for h in logs[:, None]]
    evidence, means, covariances = map(np.array, zip(*laws))
    mixture = Mixture.about(
        linear(matrix, data).about(np.zeros(8)), prior, np.zeros(1), FIRST, NONE
    )
    each = stats.norm(means[:, 0], np.sqrt(covariances[:, 0, 0]))
    below = each.cdf(mixture.quantiles(0, 20)[:, None]) @ softmax(evidence - (logs + 0.5) ** 2 / 2)
    assert below == pytest.approx((np.arange(20) + 0.5) / 20, abs=0.003)


@pytest.mark.parametrize("start", [[0, 0], [-2, 2.5]])
def test_descent_reaches_the_mode_that_scipy_finds(start):
    likelihood = banana()
    first = likelihood.about(np.array(start, float))
    law = Gaussian.posterior(first, *STANDARD)
    found = descend(likelihood.misfit, first, *STANDARD, law.solve, most_steps=60, enough=1e-14)
    assert found.point == pytest.approx(likelihood.mode(2), abs=1e-4)


def test_descent_steps_back_from_where_the_model_fails():
    likelihood = Squares(
        lambda x: 5 * (np.exp(x) - 3), lambda x: np.diag(5 * np.exp(x)), lambda x: x[0] > 1.5
    )
    first = likelihood.about(np.zeros(2))
    law = Gaussian.posterior(first, *STANDARD)
    found = descend(likelihood.misfit, first, *STANDARD, law.solve, most_steps=40, enough=1e-10)
    assert found.point == pytest.approx(likelihood.mode(2), abs=1e-4)


def test_recentring_moves_from_the_mode_most_of_the_way_to_the_mean():
    likelihood, rng = banana(bend=0.3), np.random.default_rng(0)
    mode, (points, weights) = likelihood.about(likelihood.mode(2)), quadrature(likelihood)
    found = [recentre(likelihood.misfit, mode, *STANDARD, rng, ALONE)[0] for _ in range(30)]
    centre = np.mean([Gaussian.posterior(each, *STANDARD).mean[0] for each in found])
    mean = weights @ points[:, 0]
    assert abs(centre - mean) < abs(mode.point[0] - mean) / 4


def test_the_profile_is_a_parabola_for_a_gaussian_and_not_for_a_bent_posterior():
    straight, bent = (
        profile_heights(each.misfit, each.about(each.mode(2)), *STANDARD, 0)
        for each in (banana(bend=0), banana(bend=3, sd=0.2))
    )
    assert straight == pytest.approx([2, 2], abs=1e-6)
    assert bent[1] < 1.6
