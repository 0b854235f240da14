"""The reaction from paths that fempde did not make."""

from functools import cache

import numpy as np
import pytest
from spde.monte_carlo import assert_covers, covers
from spde.paths import difference_path, filmed, readings, spectral_path

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.runtime.ranks import generator
from fempde.spde import HeatEquation, Scheme, Simulator, WaveletPrior
from fempde.workflows.spde.reaction import recorded_reaction

THETA, SIGMA, DT, U = 0.01, 0.5, 2e-3, np.linspace(-1.2, 1.2, 25)


def cubic(u):
    return 10 * (u - u * u * u)


def stated(diffusivity):
    return HeatEquation(Domain.box([0, 1]), diffusivity)


@cache
def spectral():
    return spectral_path(generator(0), THETA, SIGMA, 128, DT, 1500, reaction=cubic)


def elements():
    equation = HeatEquation(Domain.box([0, 1], cells=128), THETA, SIGMA, 1500 * DT, cubic)
    path = Simulator(equation, scheme=Scheme(DT, 1.0)).run(generator(0), 1501)
    return path.snapshots[:, np.argsort(path.space.nodes[:, 0])][:, 1:-1]


@pytest.mark.parametrize(
    "make",
    [
        spectral,
        elements,
        lambda: difference_path(generator(0), THETA, SIGMA, 128, DT, 1500, cubic),
        lambda: filmed(generator(1), spectral(), noise=0.2),
    ],
    ids=["spectral", "elements", "differences", "noisy"],
)
def test_the_reaction_and_the_diffusivity_are_found_without_naming_the_scheme(make):
    result = recorded_reaction(readings(make(), DT))
    posterior = result.posterior
    assert result.trusted, result.doubts
    assert covers(posterior.band(U, 0.997, generator(0)), cubic(U)).all()
    for found, truth in ((posterior.diffusivity, THETA), (posterior.mean_over(0, 1), 2.5)):
        assert abs(found.value - truth) < 3 * found.sd < 1.5 * truth


def test_the_posterior_does_not_depend_on_the_units():
    times, x = DT * np.arange(1501), np.arange(1, 128) / 128
    one = recorded_reaction(Observations.from_arrays(times, x, spectral())).posterior
    rescaled = Observations.from_arrays(1e3 * times, 1e-4 * x, 1e5 * spectral() + 1e6)
    other = recorded_reaction(rescaled).posterior
    assert other.mean(1e5 * U + 1e6) / 100 == pytest.approx(one.mean(U), abs=0.02)
    assert other.sd(1e5 * U + 1e6) / 100 == pytest.approx(one.sd(U), rel=0.02)


def test_a_varying_diffusivity_is_used_if_stated_and_doubted_if_not():
    def profile(x):
        return THETA * (1 + 0.6 * np.sin(2 * np.pi * x))

    path = readings(difference_path(generator(0), profile, SIGMA, 100, DT, 1500, cubic), DT)
    result = recorded_reaction(path, stated(lambda x: profile(x[0])))
    assert result.trusted, result.doubts
    assert covers(result.posterior.band(U, 0.997, generator(0)), cubic(U)).all()
    assert "varies along the line" in recorded_reaction(path).doubts[0]


@pytest.mark.parametrize(
    ("change", "given", "doubt"),
    [
        (lambda path: path, {"equation": stated(2 * THETA)}, "diffusivity is stated as 0.02"),
        (lambda path: path + 0.5 * np.sin(0.3 * np.arange(127)), {}, "steady pattern"),
        (lambda path: filmed(generator(1), path, noise=1.5), {}, "correlation of only"),
    ],
)
def test_what_would_bias_the_reaction_is_doubted(change, given, doubt):
    assert doubt in " ".join(recorded_reaction(readings(change(spectral()), DT), **given).doubts)


def test_a_stated_prior_that_cannot_hold_the_reaction_is_doubted():
    path = spectral_path(
        generator(0), THETA, 1, 128, DT, 1000, reaction=lambda u: 40 * np.sin(4 * u) - 20 * u
    )
    result = recorded_reaction(readings(path, DT), prior=WaveletPrior())
    assert "larger or rougher" in result.doubts[0]


def test_a_record_that_cannot_show_the_reaction_is_refused():
    for values, message in (
        (spectral()[:20], "20 times"),
        (np.ones((50, 50)), "must vary"),
        (np.where(np.arange(127) == 5, np.nan, spectral()[:50]), "missing"),
        (spectral_path(generator(0), THETA, SIGMA, 128, 10.0, 100), "too coarse"),
    ):
        with pytest.raises(InputError, match=message):
            recorded_reaction(readings(values, DT))


@pytest.mark.slow
@pytest.mark.parametrize("simulate", [spectral_path, difference_path])
def test_the_pointwise_band_and_a_mean_cover(simulate):
    pointwise, means = [], []
    for replicate in range(60):
        path = simulate(generator(0, replicate), THETA, SIGMA, 100, DT, 1000, reaction=cubic)
        posterior = recorded_reaction(readings(path, DT)).posterior
        pointwise.append(covers(posterior.band(U), cubic(U)).mean())
        means.append(covers(posterior.mean_over(0, 1).interval(), 2.5))
    assert_covers(pointwise)
    assert_covers(means)
