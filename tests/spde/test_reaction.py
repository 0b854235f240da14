"""The posterior of the reaction is exact for its prior, and contracts as the noise shrinks."""

import numpy as np
import pytest
from scipy import stats
from spde.monte_carlo import assert_covers, assert_mean, assert_variance, covers

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.runtime.ranks import generator
from fempde.spde import (
    HeatEquation,
    Scheme,
    Simulator,
    WaveletPrior,
    path_distance,
    reaction_posterior,
)
from fempde.workflows.spde.reaction import simulated_reaction

TRUTH = "4*u*(1 - u^2)*max(1 - u^2/4, 0)^4"
PRIOR, EULER = WaveletPrior(), Scheme(0.004, 1.0)


def ring(sigma, reaction, cells=None):
    domain = Domain.box([0, 1], periodic=True, cells=cells)
    return HeatEquation(domain, sigma**4, sigma, reaction=reaction, initial=0)


def test_the_wavelets_are_orthonormal_and_have_their_levels_variances():
    u = np.linspace(-2, 2, 8193)
    basis = PRIOR.basis(u)
    assert np.trapezoid(basis[:, None] * basis[:, :, None], u, axis=0) == pytest.approx(
        np.eye(32), abs=0.005
    )
    assert PRIOR.sd == pytest.approx([1] * 8 + [2**-4.5] * 8 + [2**-9] * 16)


@pytest.mark.parametrize(
    ("periodic", "scheme", "count"),
    [
        (False, Scheme(0.05, 0.5), 150),
        pytest.param(True, EULER, 400, marks=pytest.mark.slow),
    ],
)
def test_a_reaction_drawn_from_the_prior_is_chi_squared_from_the_mean(periodic, scheme, count):
    domain, u = Domain.box([0, 1], periodic=periodic, cells=1000), np.linspace(-1, 1, 41)
    squares, hits = [], []
    for replicate in range(count):
        random = generator(0, replicate)
        coefficients = PRIOR.draw(random)
        f = PRIOR.function(coefficients)
        simulator = Simulator(HeatEquation(domain, 1e-4, 0.1, reaction=f), scheme=scheme)
        posterior = reaction_posterior(simulator, random, PRIOR)
        error = coefficients - posterior.coefficients
        squares.append(error @ np.linalg.solve(posterior.covariance, error))
        hits.append(covers(posterior.band(u, simultaneous=random), f(u)).all())
    assert_mean(squares, 32, "chi-squared")
    assert stats.kstest(squares, stats.chi2(32).cdf).pvalue > 0.003
    assert_covers(hits, "simultaneous band")


def test_without_a_reaction_the_path_has_the_known_energy():
    simulator = Simulator(ring(0.1, None, 1000), scheme=EULER)
    energies = [path_distance(simulator, generator(0, k), "u") ** 2 for k in range(200)]
    assert_mean(energies, 0.2509, "Int ||X||^2 dt")


@pytest.mark.slow
def test_on_a_fine_grid_the_energy_is_that_of_the_continuum():
    simulator = Simulator(ring(0.1, None, 8000), scheme=Scheme(1e-3, 0.5))
    energies = [path_distance(simulator, generator(0, k), "u") ** 2 for k in range(60)]
    assert_mean(energies, 2 / (3 * np.sqrt(2 * np.pi)), "Int ||X||^2 dt")


def test_the_posteriors_distance_is_the_one_along_the_path():
    simulator = Simulator(ring(0.1, TRUTH), scheme=EULER)
    posterior = reaction_posterior(simulator, generator(0), PRIOR)
    direct = path_distance(simulator, generator(0), posterior.mean, TRUTH)
    assert posterior.distance(posterior.mean, TRUTH) == pytest.approx(direct, rel=1e-3)


def test_a_functional_has_the_law_of_its_values_over_draws():
    posterior = reaction_posterior(Simulator(ring(0.2, TRUTH), scheme=EULER), generator(0), PRIOR)
    u = np.linspace(0.2, 0.8, 601)
    curves = PRIOR.basis(u) @ posterior.draws(generator(1), 2000).T
    for found, values in (
        (posterior.mean_over(0.2, 0.8), curves.mean(axis=0)),
        (posterior.slope_over(0.2, 0.8), np.polyfit(u, curves, 1)[0]),
    ):
        assert_mean(values, found.value)
        assert_variance(values, found.sd**2)
    with pytest.raises(InputError, match="leaves the prior's range"):
        posterior.mean_over(1, 3)


def test_a_prior_that_cannot_hold_the_path_or_the_reaction_is_doubted():
    assert "Widen" in simulated_reaction(ring(0.2, TRUTH), WaveletPrior((-0.3, 0.3))).doubts[0]
    assert "Raise the amplitude" in simulated_reaction(ring(0.1, "20*sin(2*u)")).doubts[-1]


@pytest.mark.slow
def test_the_posterior_contracts_as_tabulated():
    table = [(0.586, 0.016, 0.35), (0.586, 0.007, 0.18), (0.584, 0.004, 0.10)]
    result = simulated_reaction(
        ring(0.1, TRUTH), scheme=EULER, sigmas=(0.1, 0.05, 0.025), replicates=60
    )
    for row, (size, spread, error) in zip(result.rows, table, strict=True):
        print({key: round(float(value), 4) for key, value in row.items()})
        # The table's own means and spreads come from 20 runs or more.
        assert abs(row["squared_size"] - size) < 3 * spread * np.sqrt(1 / 60 + 1 / 20)
        assert abs(np.log(row["squared_size_sd"] / spread)) < 3 * np.sqrt(1 / 118 + 1 / 38)
        assert row["error"] == pytest.approx(error, rel=0.25)
        own = [each["coverage"] for each in result.replicates if each["sigma"] == row["sigma"]]
        assert np.mean(own) > 0.95 - 3 * stats.sem(own)
