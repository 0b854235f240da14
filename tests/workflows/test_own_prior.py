"""A user's own link and prior on F."""

import numpy as np
import oracles
import pytest
from numpy import exp, pi
from workflows.experiments import RING, RING_TRUTH, TORUS, doubts, read

import fempde
from fempde import Design, Domain, InputError, Job, Prior, Problem
from fempde.model.own_prior import variances
from fempde.pde.modes import laplace_modes

X, TIMES = oracles.midpoints(6), np.arange(1, 9) / 8
WAVE = Problem(TORUS, initial="2 + cos(2*pi*x)", horizon=1)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_the_modes_have_the_stated_covariance(dimension):
    prior = Prior(covariance="0.3 + 2*exp(-r^2/0.18)")
    modes = laplace_modes(Domain.box([[0, 2]] * dimension, periodic=True), 10 * 6**dimension)
    own = variances(prior.own_law, modes.eigenvalues, dimension, 2.0**dimension, 2.0)
    points = np.random.default_rng(0).uniform(0.8, 1.2, (5, dimension))
    squares = np.square(points - points[:, None]).sum(axis=-1)
    assert modes(points).T * own @ modes(points) == pytest.approx(
        0.3 + 2 * exp(-squares / 0.18), abs=1e-4
    )


def test_a_link_and_its_derivative_are_those_stated():
    link, F = Prior(link="0.2 + 3/(1 + exp(-F))").own_link, np.linspace(-30, 30, 1001)
    assert link(F) == pytest.approx(0.2 + 3 / (1 + exp(-F)), abs=1e-7)
    assert link.derivative(F) == pytest.approx(0.75 / np.cosh(F / 2) ** 2, abs=1e-5)


def wave(f, D=0.05):
    return exp(-f * TIMES[:, None]) * (
        2 + exp(-4 * pi**2 * D * TIMES[:, None]) * np.cos(2 * pi * X)
    )


@pytest.mark.slow
def test_the_posterior_under_an_own_link_and_spectrum_is_that_of_quadrature(tmp_path):
    readings = read(wave(1.5), 1.0, x=X, times=TIMES)
    readings = fempde.Observations.from_arrays(
        TIMES, X, readings.values.reshape(6, -1).T, noise=1.0, gain_sd=0, lag_sd=0, position_sd=0
    )
    prior = Prior(D=0.05, link=lambda F: 0.5 + exp(F), spectrum="0.16/(1 + lam)", modes=1)
    result = fempde.fit(WAVE, readings, prior=prior, ess=1000)
    F = np.linspace(-3, 3, 601)
    misfits = [np.square(wave(0.5 + exp(each)).T.ravel() - readings.values).sum() for each in F]
    weights = exp(-(np.array(misfits) + F**2 / 0.16) / 2)
    draws = result.absorption.draws(np.array([[0.3]]))
    for power in (1, 2):
        exact = np.average((0.5 + exp(F)) ** power, weights=weights)
        assert abs(np.mean(draws**power) - exact) < 4 * np.std(draws**power) / np.sqrt(result.ess)
    loaded = fempde.load(result.save(tmp_path))
    assert np.array_equal(loaded.absorption.draws(np.array([[0.3]])), draws)
    assert loaded.settings["prior"]["spectrum"] == "0.16/(1 + lam)"


def ring(n=1e5):
    return fempde.simulate(RING, Design.white_noise(n), **RING_TRUTH)


def test_the_theorems_prior_written_out_gives_its_posterior():
    def spectrum(lam):
        return 1e5 ** (-1 / 15) * (1 + lam / (2 * pi) ** 2) ** -5

    priors = (
        Prior(kind="rescaled", length=1 / (2 * pi)),
        Prior(spectrum=spectrum, link="log(1 + exp(F))"),
    )
    named, own = (fempde.fit(RING, ring(), prior=each, method="laplace").theta for each in priors)
    assert (own.mean, own.sd) == pytest.approx((named.mean, named.sd), abs=0.01 * named.sd)


@pytest.mark.parametrize("link", ["exp(F)", "0.1 + 3/(1 + exp(-F/50))"])
@pytest.mark.slow
def test_a_learned_prior_finds_the_scale_of_an_own_link(link):
    prior, readings = Prior(link=link), ring(1e7)
    own, usual = (fempde.fit(RING, readings, prior=p, method="laplace") for p in (prior, None))
    assert prior.is_stated
    assert abs(own.theta.mean - usual.theta.mean) < 0.5 * usual.theta.sd
    fitted = own.absorption.draws(X[:, None])
    assert (abs(fitted.mean(axis=0) - oracles.ring_f(X[None])) < 3 * fitted.std(axis=0)).all()
    assert fitted.std(axis=0).max() < oracles.ring_f(X[None]).std() / 4  # so that this says much


def test_unit_constants_are_doubted_and_a_low_alpha_is_noted():
    result = fempde.fit(RING, ring(), prior=Prior(kind="rescaled", alpha=4), method="laplace")
    assert "stated prior" in doubts(result)
    assert any("alpha = 4 is outside the theorem" in note for note in result.notes)


def test_a_checkpoint_is_refused_for_another_link(tmp_path):
    def attempt(size):
        job = Job(checkpoint=tmp_path / "a.npz", max_time=0)
        fempde.fit(RING, ring(), prior=Prior(link=lambda F: size * exp(F)), job=job)

    for size, error in ((1, fempde.Stopped), (1, fempde.Stopped), (2, InputError)):
        with pytest.raises(error):
            attempt(size)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"link": "F^2"}, "must increase"),
        ({"link": "F"}, "above f_min"),
        ({"link": "log(F)"}, "must be finite"),
        ({"link": 3}, "a formula in F"),
        ({"spectrum": "1/lam"}, "lam = 0"),
        ({"spectrum": "1/(1 + lam)", "length": 1}, "leave out length"),
        ({"covariance": "r < 0.3"}, "positive variance"),
        ({"covariance": "1/(1 + r)"}, "level off"),
    ],
)
def test_what_is_no_prior_is_refused_with_its_cause(keys, cause):
    with pytest.raises(InputError, match=cause):
        fempde.fit(WAVE, read(wave(1), x=X, times=TIMES), prior=Prior(**keys), method="laplace")
