"""Links, the coordinate of theta, the prior of F, and the maps that straighten a posterior."""

import numpy as np
import pytest
from bayes.targets import Squares, linear
from oracles import taylor_order
from scipy import stats

from fempde.bayes.estimate import Estimate
from fempde.bayes.gaussian import Marginal
from fempde.bayes.guide import Bend, Guide
from fempde.bayes.links import Softplus
from fempde.bayes.numbers import Number
from fempde.bayes.priors import Block, Scale
from fempde.bayes.ranges import Confined, Share
from fempde.bayes.transport import Shear, Transported
from fempde.inputs.unknowns import LogUniform


def test_the_softplus_link_has_its_slope_and_inverse_and_does_not_overflow():
    link, F = Softplus(0.5, 2.0), np.array([-8, -1, 0, 3, 900.0])
    assert link(F) == pytest.approx(0.5 + 2 * np.logaddexp(0, F))
    assert link.derivative(F) == pytest.approx((link(F + 1e-5) - link(F - 1e-5)) / 2e-5, rel=1e-6)
    assert link.inverse(link(F)) == pytest.approx(F, abs=1e-9)


@pytest.mark.parametrize(
    ("law", "scipys"), [(LogUniform(0.01, 5), stats.loguniform(0.01, 5)), (stats.gamma(3),) * 2]
)
def test_a_standard_normal_coordinate_gives_theta_its_law(law, scipys):
    theta, z = Number(law), np.linspace(-2, 2, 7)
    assert scipys.cdf(theta(z)) == pytest.approx(stats.norm.cdf(z))
    assert theta.coordinate(theta(z)) == pytest.approx(z, abs=1e-9)
    assert theta.derivative(0.7) == pytest.approx(
        (theta(0.70001) - theta(0.69999)) / 2e-5, rel=1e-7
    )


def test_a_matern_block_has_its_amplitude_and_its_decay():
    eigenvalues = (np.pi * np.arange(30)) ** 2
    block = Block.matern(eigenvalues, (4, 3), Scale(1, 1), Scale(1, 1), Scale(1.5))
    variance = np.exp(block.log_variance(np.log([0.7, 0.2])))
    shape = (1 + 0.04 * eigenvalues[1:]) ** -1.5
    assert variance == pytest.approx(np.r_[9, 0.49 * shape / shape.sum()])


def test_an_estimate_has_the_interval_and_the_density_of_its_law():
    law = stats.norm(3, 0.5)
    estimate, x = Estimate(law.ppf((np.arange(4000) + 0.5) / 4000)), np.linspace(2, 4, 5)
    assert estimate.interval(0.9) == pytest.approx(law.interval(0.9), abs=1e-4)
    assert estimate.density(x) == pytest.approx(law.pdf(x), rel=2e-3)


@pytest.fixture
def shear():
    rng = np.random.default_rng(0)
    likelihood = linear(rng.standard_normal((9, 5)), rng.standard_normal(9))
    table, centre, response = (rng.standard_normal(shape) for shape in ((3, 20), 3, (2, 3)))
    prior = np.array([0.5, -1, 0, 0, 0]), np.array([2, 0.3, 1, 1, 1])
    shear = Shear(
        Bend(Softplus(0, 15), np.arange(2, 5), table, centre, 3), np.pad(response, ((0, 3), (0, 0)))
    )
    return Transported(likelihood, [shear], *prior)


Y = np.array([0.4, -1.2, 0.9, -0.3, 1.6])


def jacobian(function):
    return np.array([function(Y + h) - function(Y - h) for h in 1e-6 * np.eye(5)]).T / 2e-6


def test_the_shear_leaves_the_posterior_unchanged(shear):
    def depth(likelihood, at):
        return likelihood.misfit(at)[0] + np.sum((at - shear.mean) ** 2 / shear.variance) / 2

    x = shear.position(Y)
    assert np.abs(x - Y).max() > 0.1
    assert np.array_equal(x[2:], Y[2:])
    assert np.linalg.det(jacobian(shear.position)) == pytest.approx(1, abs=1e-7)
    assert shear.value(Y) == pytest.approx(shear.misfit(Y)[0])
    assert depth(shear, Y) == pytest.approx(depth(shear.likelihood, x))


def test_the_sheared_gradient_and_gram_are_those_of_the_sheared_model(shear):
    direction = np.cos(np.arange(5))
    slope = shear.misfit(Y)[1] @ direction
    found = taylor_order(lambda h: shear.misfit(Y + h * direction)[0], slope, (1e-3, 1e-4))
    assert found == pytest.approx(2, abs=0.02)

    def residuals(y):
        x = shear.position(y)
        return np.r_[shear.likelihood.residual(x), x / np.sqrt(shear.variance)]

    whole = shear.hessian(Y) + np.diag(1 / shear.variance)
    assert whole == pytest.approx(jacobian(residuals).T @ jacobian(residuals), abs=1e-6)


def test_a_guide_is_exact_for_readings_that_are_linear_in_f():
    rng, link = np.random.default_rng(0), Softplus(0, 2)
    table, matrix = rng.standard_normal((3, 3)), rng.standard_normal((9, 5))

    def residual(x):
        return matrix @ np.r_[x[:2], link(x[2:] @ table)] - 1

    likelihood = Squares(residual, lambda x: jacobian(residual))
    guide = Guide(likelihood.about(Y), [Bend(link, np.arange(2, 5), table, Y[2:], 3)])
    far = Y + np.cos(np.arange(5))
    missed = abs(likelihood.value(far) - guide.quadratic(far)[0])
    assert abs(likelihood.value(far) - guide.misfit(far)[0]) < 0.02 * missed

    direction, marginal = np.sin(np.arange(5) + 1), Marginal.of(np.array([0]), np.ones(5))
    slope = guide.misfit(far, marginal)[1] @ direction
    found = taylor_order(
        lambda h: guide.misfit(far + h * direction, marginal)[0], slope, (1e-3, 1e-4)
    )
    assert found == pytest.approx(2, abs=0.02)


def confined(mode=-1.6, sd=0.5):
    return Confined(Share(0, mode, mode + 0.1), mode, sd, np.array([0, 0.7, -0.3, 0, 0]))


@pytest.mark.parametrize(("mode", "sd"), [(-1.6, 0.5), (-3.4, 0.3), (0, 1), (2, 0.06)])
def test_the_slides_take_a_normal_law_to_one_that_is_cut_off_in_the_share(mode, sd):
    number, shares = confined(mode, sd), (np.arange(1000) + 0.5) / 1000
    y = np.outer(stats.norm.ppf(shares, mode, sd), np.eye(5)[0])
    x = number.from_walls()(number.to_walls(np.zeros(5))(y))
    w, ends = number.share(x[:, 0]), number.share(np.array([-np.inf, np.inf]))
    variance = 1 / (sd**-2 - 1 + 1e-9)  # the likelihood's, without the prior on x
    mean, scale = mode / sd**2 * variance, variance**0.5
    law = stats.truncnorm(*(ends - mean) / scale, mean, scale)
    assert law.cdf(w) == pytest.approx(shares, abs=2e-3)
    assert x[:, 1] == pytest.approx(0.7 * (w - y[:, 0]), abs=1e-4)


def test_slides_about_a_shear_keep_the_posterior_and_have_their_gradient(shear):
    number = confined(0.3)
    maps = [number.to_walls(np.array([0, 0.2, 0.1, 0, 0])), *shear.maps, number.from_walls()]
    bend = shear.maps[0]
    maps[1] = Shear(bend.bend, 0.01 * bend.response)
    whole = Transported(shear.likelihood, maps, shear.mean, shear.variance)

    def depth(likelihood, at):
        return likelihood.value(at) + np.sum((at - shear.mean) ** 2 / shear.variance) / 2

    volume = np.linalg.det(jacobian(whole.position))
    assert abs(np.log(volume)) > 0.02
    assert depth(whole, Y) == pytest.approx(
        depth(shear.likelihood, whole.position(Y)) - np.log(volume)
    )
    # The volume goes in small steps, so the differences span many of them.
    slopes = [(whole.value(Y + h) - whole.value(Y - h)) / 0.04 for h in 0.02 * np.eye(5)]
    assert whole.misfit(Y)[1] == pytest.approx(slopes, rel=0.02, abs=0.05)
