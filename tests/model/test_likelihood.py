"""The compressed likelihood against a dense Gaussian one, and its derivatives by differences."""

from dataclasses import replace

import numpy as np
import pytest
from mpi4py import MPI
from oracles import taylor_order

from fempde import Domain, Observations, Prior, Problem
from fempde.model import binning
from fempde.model.experiment import Experiment
from fempde.model.model import Model
from fempde.model.noise import Noise
from fempde.model.plan import Plan
from fempde.pde.resolution import Level
from fempde.pde.solvers import Cholesky, SolverFailure
from fempde.runtime.ranks import Groups

ROD, SQUARE = (Domain.box([[0, 1]] * d, cells=5, degree=2) for d in (1, 2))
DRIVEN = Problem(ROD, initial="2 + sin(3*x)", boundary="2 + x*sin(4*t)", ambient=0.5)
NOISES = [Noise(0.3), Noise(0.3, 0.05), Noise(0.3, 0, 0.2), Noise(0.3, 0.05, 0.2)]


def model_of(problem, readings, prior=None, modes=0, initial_modes=0, shapes=0, digits=9):
    plan = Plan(Level(2, 5), digits, modes, initial_modes, shapes, 6 * bool(shapes), rate=1.0)
    groups = Groups.split(MPI.COMM_SELF)
    return Model(Experiment(problem, readings), prior or Prior(), plan, groups)


def table(layout, dimension=1, **stated):
    rng = np.random.default_rng(0)
    times, points = np.meshgrid(np.r_[0, np.sort(rng.random(159))], np.arange(4))
    kept = np.ones(times.shape, bool)
    match layout:
        case "own stamps":
            times = times + 0.01 * rng.random(times.shape)
        case "gaps":
            kept = rng.random(times.shape) < np.array([[0.9], [0.8], [0.4], [0.03]])
        case "scattered":
            times, points = rng.random(times.shape), rng.permutation(640).reshape(times.shape)
        case "repeated":
            times = np.round(times, 2)
    points = rng.random((640, dimension))[points[kept]]
    values = 2 + 0.3 * rng.standard_normal(len(points))
    return Observations.from_arrays(times[kept], points, values, **stated)


def covariance(readings, noise):
    t, sd = readings.times[readings.time_index], 1 if readings.sd is None else readings.sd
    memory = np.eye(len(t))
    if noise.correlation_time:
        memory = np.exp(-np.abs(t[:, None] - t) / noise.correlation_time)
    same = readings.sensor_index[:, None] == readings.sensor_index
    return same * (noise.sd**2 * memory * np.outer(sd, sd) + noise.offset_sd**2)


def assert_dense_misfit(readings, noise):
    model = model_of(DRIVEN, readings, Prior(theta=(0.01, 1), absorption="1 + x"))
    residual = DRIVEN.solve(theta=0.1, absorption="1 + x").readings(readings) - readings.values
    dense = residual @ np.linalg.solve(covariance(readings, noise), residual) / 2
    assert model.likelihood(noise).misfit(model.prior.mean)[0] == pytest.approx(dense, rel=1e-7)


@pytest.mark.parametrize("noise", NOISES, ids=["plain", "correlated", "offsets", "both"])
@pytest.mark.parametrize("layout", ["frames", "own stamps", "gaps", "scattered"])
def test_the_compressed_misfit_equals_a_dense_gaussian_one(layout, noise):
    assert_dense_misfit(table(layout, noise=1.0), noise)


@pytest.mark.parametrize("layout", ["frames", "gaps", "scattered", "repeated"])
@pytest.mark.parametrize("separable", [False, True])
def test_each_reading_is_weighted_by_its_own_sd(layout, separable):
    readings = table(layout)
    phase = readings.time_index * (1 if separable else 1 + readings.sensor_index)
    sd = (1.5 + np.sin(phase)) * (1.1 + np.cos(readings.sensor_index))
    assert_dense_misfit(replace(readings, sd=sd), Noise(1.0))


def test_the_model_is_binned_as_the_readings_are(monkeypatch):
    monkeypatch.setattr(binning, "MOST_SENSORS", 8)
    x, times = np.linspace(0, 1, 50), np.linspace(0, 1, 6)
    exact = DRIVEN.solve(theta=0.1, absorption=1)(x, times)
    readings = Observations.from_arrays(times, x, exact + 0.01, noise=0.1)
    model = model_of(DRIVEN, readings, Prior(theta=(0.01, 1), absorption=1))
    assert len(model.experiment.readings) == 8 * 6
    misfit = model.likelihood(model.experiment.first_noise).misfit(model.prior.mean)[0]
    assert misfit == pytest.approx(300 * 0.1**2 / 2, rel=1e-5)


def predictions(model, x):
    forward, readings = model.forward, model.experiment.readings
    values = forward.histories(model.experiment.times) @ forward(x).amplitudes
    return values[readings.time_index, readings.sensor_index]


def test_inferred_inputs_give_the_solution_that_stating_them_gives():
    readings = table("frames", noise=1.0)
    inferred = Problem(ROD, initial="data", boundary="data")
    model = model_of(inferred, readings, Prior(theta=0.1, absorption=1), initial_modes=3, shapes=2)
    x, span = np.zeros(len(model.prior.mean)), readings.times[-1]
    x[model.places["initial"]][0] = 1.5
    x[model.places["boundary"]][[0, 3, 6 + 5]] = 2, 0.7, -0.4
    phase = f"pi*(t/{span} + 0.1)/1.2"
    sides = {"left": f"2 + 0.7*cos(3*{phase})", "right": f"-0.4*cos(5*{phase})"}
    stated = Problem(ROD, initial=1.5, boundary=sides).solve(theta=0.1, absorption=1)
    assert predictions(model, x) == pytest.approx(stated.readings(readings), abs=1e-6)


@pytest.fixture(scope="module", params=[(ROD, "gaps"), (SQUARE, "frames")], ids=["rod", "square"])
def everything(request):
    """A model that infers all that can be inferred, a point, and a direction in each block."""
    (domain, layout), rng = request.param, np.random.default_rng(0)
    readings = table(layout, domain.dimension, position_sd=0.01)
    problem = Problem(domain, initial="data", boundary="data", source="x*t", ambient=0.5)
    prior = Prior(theta=(0.01, 1))
    model = model_of(problem, readings, prior, modes=4, initial_modes=4, shapes=2, digits=4)
    x = model.prior.mean + 0.3 * rng.standard_normal(len(model.prior.mean))
    x[model.places["positions"]] /= 30
    directions = np.zeros((len(model.places), len(x)))
    for direction, place in zip(directions, model.places.values()):
        assert place.stop > place.start
        direction[place] = rng.standard_normal(place.stop - place.start)
    return model, x, directions


def test_the_gradient_is_right_in_every_block_at_two_points(everything):
    model, first, directions = everything
    misfit = model.likelihood(NOISES[-1]).misfit
    for x in (first, 0.5 * first):
        for d in directions:
            slope = misfit(x)[1] @ d
            found = taylor_order(lambda h, x=x, d=d: misfit(x + h * d)[0], slope, (2e-3, 4e-4))
            assert found == pytest.approx(2, abs=0.02)


def test_the_gram_is_that_of_a_dense_jacobian_by_differences(everything):
    model, x, directions = everything
    rows = np.array(
        [predictions(model, x + h) - predictions(model, x - h) for h in 1e-5 * directions]
    )
    dense = (
        rows @ np.linalg.solve(covariance(model.experiment.readings, NOISES[-1]), rows.T) / 4e-10
    )
    gram = directions @ model.likelihood(NOISES[-1]).gram(x) @ directions.T
    scale = np.sqrt(np.outer(dense.diagonal(), dense.diagonal()))
    assert np.abs((gram - dense) / scale).max() < 1e-6


def test_the_adjoint_is_the_transpose_of_the_tangent_in_every_block(everything):
    model, x, directions = everything
    evaluation = model.forward(x)
    weights = np.random.default_rng(0).standard_normal(evaluation.amplitudes.shape)
    forwards = np.tensordot(evaluation.tangent(directions), weights)
    assert directions @ evaluation.adjoint(weights) == pytest.approx(forwards, rel=1e-9)


def test_a_failure_of_the_solver_is_an_infinite_misfit(everything, monkeypatch):
    def fail(*_):
        raise SolverFailure

    model, x, _ = everything
    likelihood = model.likelihood(NOISES[0])
    monkeypatch.setattr(Cholesky, "factorise", fail)
    assert likelihood.misfit(x)[0] == np.inf


def test_binning_adds_no_bias_where_pixels_are_missing(monkeypatch):
    monkeypatch.setattr(binning, "MOST_SENSORS", 8)
    x, times = np.linspace(0, 1, 50), np.linspace(0, 1, 6)
    exact = DRIVEN.solve(theta=0.1, absorption=1)(x, times)
    exact[:2, :4] = np.nan  # saturated, say
    readings = Observations.from_arrays(times, x, exact, noise=0.01)
    model = model_of(DRIVEN, readings, Prior(theta=(0.01, 1), absorption=1))
    assert model.likelihood(model.experiment.first_noise).misfit(model.prior.mean)[0] < 0.1
