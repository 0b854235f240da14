"""Numbers that the readings place only loosely in their ranges, and terms that are added."""

import instruments
import numpy as np
import pytest
from oracles import errors_off

import fempde
from fempde import Domain, Observations, Prior, Problem
from fempde.pde import assembly, forms

TIMES, SENSORS, NOISE = np.arange(1, 11) / 10, np.array([0.1, 0.4, 0.8]), 0.02


def shape(D):
    return 2 + np.outer(np.exp(-D * np.pi**2 * TIMES), np.cos(np.pi * SENSORS))


@pytest.fixture(scope="module")
def against_the_end():
    """A steady source whose true size is at the end of its range, and its exact posterior."""
    y = shape(0.05) + NOISE * np.random.default_rng(0).standard_normal((10, 3))
    unknowns = {"level": (1, 3), "rate": (0, 1)}
    problem = Problem(
        Domain.box([0, 1]), initial="level + cos(pi*x)", source="rate", unknowns=unknowns
    )
    level, rate = np.meshgrid(np.linspace(1.94, 2.04, 300), (np.arange(400) + 0.5) * 2e-4)
    misfit = (shape(0.05) - 2 - y) + (level[..., None] + rate[..., None] * TIMES)[..., None]
    weights = np.exp(-np.square(misfit).sum(axis=(-2, -1)) / (2 * NOISE**2)) / level
    exact = {"gain_sd": 0, "lag_sd": 0, "position_sd": 0}
    readings = Observations.from_arrays(TIMES, SENSORS, y, noise=NOISE, **exact)
    return problem, readings, {"level": level, "rate": rate}, weights / weights.sum()


@pytest.mark.parametrize("method", ["hmc", "laplace"])
def test_a_posterior_against_the_end_of_a_range_agrees_with_quadrature(against_the_end, method):
    problem, readings, grids, weights = against_the_end
    prior = Prior(D=0.05, absorption=0)
    result = fempde.fit(problem, readings, prior=prior, method=method, ess=3000)
    assert result.doubts == ()
    assert result.gradients < 2 * 3000
    for name, grid in grids.items():
        mean, draws = np.vdot(weights, grid), result.draws[name]
        assert errors_off(draws, mean) < 4
        assert errors_off((draws - mean) ** 2, np.vdot(weights, (grid - mean) ** 2)) < 4


@pytest.mark.slow
def test_a_flash_with_its_transfer_and_a_field_f_unknown_is_sampled():
    case = instruments.open_flash(np.random.default_rng(0), absorption="field")
    sampled, approximate = case.fit("hmc", ess=400), case.fit()
    assert sampled.doubts == approximate.doubts == ()
    for name, truth in case.truth.items():
        one, other = sampled.parameters[name], approximate.parameters[name]
        assert abs(one.mean - truth) < 4 * one.sd
        assert abs(one.mean - other.mean) < 0.5 * one.sd
        assert 0.8 < other.sd / one.sd < 2  # the linearised model overrates a long lag


@pytest.mark.slow
def test_a_term_that_is_added_to_the_weak_form_can_be_fitted(monkeypatch, request):
    term = forms.Term(lambda a, k, u, w, dx: a * k * u * w * dx, "decay")
    monkeypatch.setitem(forms.TERMS, "decay", term)
    assembly._kernels.cache_clear()
    request.addfinalizer(assembly._kernels.cache_clear)
    problem = Problem(
        Domain.box([0, 1]), initial="2 + cos(pi*x)", decay="k", unknowns={"k": (0.1, 10)}
    )
    y = shape(0.05) * np.exp(-0.7 * TIMES)[:, None]
    readings = Observations.from_arrays(TIMES, SENSORS, y, noise=1e-3)
    found = fempde.fit(problem, readings, prior=Prior(absorption=0), method="laplace").parameters
    assert (found["D"].mean, found["k"].mean) == pytest.approx((0.05, 0.7), rel=5e-3)


def test_a_keyword_that_is_no_term_is_refused():
    with pytest.raises(TypeError, match="velocty"):
        Problem(Domain.box([0, 1]), initial=1, velocty=[1])
