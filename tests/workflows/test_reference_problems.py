"""The square, a public mesh and the copper rod, against what others found on the same data."""

from dataclasses import replace

import oracles
import pytest
from oracles import SHARED, lattice, needs_shared
from workflows.experiments import TIMES, X, doubts, read, sds_off

import fempde
from fempde import Design, Domain, Observations, Problem


def square(**pins):
    domain = Domain.box([[0, 1]] * 2, **pins)
    return Problem(domain, initial=oracles.square_u0, boundary=oracles.RAMP, horizon=1)


@pytest.fixture(scope="module")
def simulated():
    exact = oracles.on_box(0.1, oracles.square_f, oracles.square_u0, X, 2, TIMES, 28)
    return read(exact, x=lattice(X, 2))


@pytest.fixture(scope="module")
def left_alone(simulated):
    return fempde.fit(square(), simulated, method="laplace")


def test_the_square_pinned_to_degree_1_reports_how_far_that_moves_theta(simulated, left_alone):
    pinned = fempde.fit(square(cells=32, degree=1), simulated, method="laplace")
    moved = (pinned.theta.mean - left_alone.theta.mean) / left_alone.theta.sd
    assert pinned.mesh_bias == pytest.approx(moved, rel=0.1)
    assert "mesh is too coarse" in doubts(pinned)


def test_the_square_left_alone_needs_few_unknowns(left_alone):
    assert left_alone.unknowns <= 1500
    assert abs(left_alone.mesh_bias) < 0.1
    assert sds_off(left_alone) < 4
    assert left_alone.trusted


@pytest.fixture(scope="module")
def table():
    return Observations.read(SHARED / "problems" / "square.csv", noise=0.02)


@pytest.fixture(scope="module")
def sampled(table):
    return fempde.fit(square(), table)


@needs_shared
@pytest.mark.slow
def test_the_square_has_the_posterior_that_hippylib_finds(sampled):
    assert abs(sampled.theta.mean - 0.10033) < 1e-4
    assert abs(sampled.theta.sd / 2.75e-4 - 1) < 0.1
    assert sampled.ess >= 1000
    assert sampled.rhat < 1.01
    assert sampled.gradients / sampled.ess <= 5
    assert sampled.trusted


@needs_shared
@pytest.mark.slow
def test_the_square_loses_little_when_its_noise_is_learned(table, sampled):
    learned = fempde.fit(square(), replace(table, noise=None))
    assert abs(learned.noise.sd / 0.02 - 1) < 0.03
    assert learned.theta.sd / sampled.theta.sd < 1.15
    assert learned.trusted


@needs_shared
@pytest.mark.slow
def test_theta_is_recovered_on_a_public_mesh_with_two_named_boundaries():
    domain = Domain.read(SHARED / "real" / "meshes" / "skfem_annulus.msh")
    sides = dict(zip(domain.mesh().boundaries, ["1 + sin(3*t)", "1 - 0.5*x*t"]))
    problem = Problem(domain, initial=1, boundary=sides, horizon=1)
    readings = fempde.simulate(
        problem, Design.grid(10, 20, noise=0.01), theta=0.1, absorption="1 + x"
    )
    result = fempde.fit(problem, readings, ess=400)
    assert sds_off(result) < 3
    assert result.trusted


def copper(metre=1.0, second=1.0, method="laplace"):
    frame = Observations.read(SHARED / "real" / "copper_rod" / "warmup.csv").to_frame()
    readings = Observations.from_frame(frame.assign(x=frame.x * metre, t=frame.t * second))
    domain = Domain.box([0.041 * metre, 0.364 * metre])
    problem = Problem(domain, initial="data", boundary="data", ambient=22)
    return fempde.fit(problem, readings, method=method)


@pytest.fixture(scope="module")
def rod():
    return copper(method="hmc")


@needs_shared
@pytest.mark.slow
def test_the_copper_rod_has_the_handbook_s_diffusivity(rod):
    low, high = rod.D.interval()
    assert low < 1.17e-4
    assert high > 1.12e-4
    assert abs(rod.D.mean / 1.17e-4 - 1) < 0.1
    assert 0.01 < rod.D.sd / rod.D.mean < 0.06


@needs_shared
@pytest.mark.slow
def test_the_copper_rod_is_the_same_in_centimetres_and_minutes():
    one, other = copper().D, copper(100, 1 / 60).D.scaled(1 / 60 / 100**2)
    assert abs(other.mean - one.mean) / one.sd < 4 * (2 / 1000) ** 0.5
    assert abs(other.sd / one.sd - 1) < 4 * (1 / 1000) ** 0.5


@needs_shared
@pytest.mark.slow
def test_the_copper_rod_is_trusted(rod):
    assert rod.doubts == ()
