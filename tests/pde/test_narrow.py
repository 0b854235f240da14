"""Inputs that are far narrower than a coarse mesh, against cosine series."""

import numpy as np
import pytest
from numpy import cos, exp, pi

from fempde import Design, Domain, Flux, Prior, Problem, fit, simulate

ROD, K = Domain.box([0, 1]), pi * np.arange(4000)
SPOT = "exp(-(x - 0.437)^2/2e-6)/sqrt(2e-6*pi)"


def heated(x, until=1.0):
    """u at t = 1 from u0 = 1 with D = 0.1 and f = 1, under the spot until this time."""
    rates = 1 + 0.1 * K**2
    gains = (exp(-rates * (1 - until)) - exp(-rates)) / rates
    return exp(-1) + np.where(K, 2, 1) * cos(0.437 * K) * exp(-5e-7 * K**2) * gains @ cos(K * x)


def spot(x, t=0.0):
    return (t < 0.5) * exp(-((x[0] - 0.437) ** 2) / 2e-6) / np.sqrt(2e-6 * pi)


@pytest.mark.parametrize(
    ("source", "until"),
    [
        pytest.param(f"(t < 5)*{SPOT}", 1, id="factors"),
        pytest.param(f"(t < 0.5 + 1e-9*x)*{SPOT}", 0.5, id="does not", marks=pytest.mark.slow),
        pytest.param(spot, 0.5, id="callable", marks=pytest.mark.slow),
    ],
)
def test_a_narrow_source_that_varies_in_time_is_not_lost(source, until):
    u = Problem(ROD, initial=1, source=source, horizon=1).solve(theta=0.2, absorption=1)
    assert u([0.5], [1]).item() == pytest.approx(heated(0.5, until), rel=1e-5)


def test_a_parameter_with_a_default_is_the_time_only_by_its_name():
    def solve(g):
        rod = Domain.box([0, 1], cells=4, degree=2)
        return Problem(rod, initial=0, boundary=g).solve(D=1)([0.5], [1])

    assert solve(lambda x, t=0.0: 3 * t) == pytest.approx(solve("3*t"))
    assert solve(lambda x, level=3: level) == pytest.approx(solve(3))


def test_a_narrow_flux_brings_in_all_of_its_heat():
    domain = Domain.box([[0, 1]] * 2, cells=4, degree=2)
    u = Problem(domain, initial=0, boundary={"top": Flux(f"t*{SPOT}")}).solve(D=0.1)
    assert u.system.mean(u.system.sample(u.fields([2])[0])) == pytest.approx(2, rel=1e-4)


@pytest.mark.slow
def test_a_narrow_sink_is_refined_for():
    """At a steady state with u = 1 at both ends, it acts as a point sink of strength 1."""
    problem = Problem(ROD, initial=1, boundary=1, horizon=100)
    sink, exact = "exp(-(x - 0.437)^2/2e-7)/sqrt(2e-7*pi)", 1 / (1 + 0.437 * 0.563)
    assert problem.solve(D=1, absorption=sink)([0.437], [100]) == pytest.approx(exact, rel=1e-3)
    design = Design.grid([0.437], [100.0], noise=1e-3)
    assert simulate(problem, design, D=1, absorption=sink).values == pytest.approx(exact, abs=5e-3)


def test_a_narrow_boundary_value_is_seen_to_be_missed():
    def missed(values):
        domain = Domain.box([[0, 1]] * 2, cells=4, degree=2)
        u = Problem(domain, initial=0, boundary={"top": values}).solve(D=1)
        return u.overlooked(np.array([1.0]))

    assert missed(f"20 + t*{SPOT}") > 0.3
    assert missed("20 + t*sin(5*x)") == 0


@pytest.mark.slow
def test_a_fit_refines_until_it_sees_a_narrow_known_sink():
    problem = Problem(ROD, initial=1, boundary=1, horizon=1)
    sink = "exp(-(x - 0.437)^2/2e-6)/sqrt(2e-6*pi)"
    readings = simulate(problem, Design.grid(6, 20, noise=1e-3), D=0.3, absorption=sink)
    result = fit(problem, readings, prior=Prior(absorption=sink), method="laplace")
    assert result.trusted
    assert abs(result.D.mean - 0.3) < 4 * result.D.sd
