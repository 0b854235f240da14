"""The compressed likelihood against a dense Gaussian one, and its derivatives by differences."""

from dataclasses import replace

import numpy as np
import pytest
from mpi4py import MPI

from fempde import Domain, Observations, Prior, Problem
from fempde.bayes.gaussian import Marginal
from fempde.inference.estimate import MapEstimate
from fempde.model import binning, run
from fempde.model.experiment import Experiment
from fempde.model.model import Model
from fempde.model.noise import Noise
from fempde.model.plan import Plan
from fempde.model.priors import laws_of
from fempde.pde.equation import Transfer
from fempde.pde.resolution import Level
from fempde.pde.solvers import Cholesky, SolverFailure
from fempde.runtime.ranks import Groups

ROD, SQUARE = (Domain.box([[0, 1]] * d, cells=5, degree=2) for d in (1, 2))
DRIVEN = Problem(ROD, initial="2 + sin(3*x)", boundary="2 + x*sin(4*t)", ambient=0.5)
OFFSETS = {"offsets": 0.2 / 0.3}
NOISES = [Noise(0.3, time, sensor_scales=own) for own in ({}, OFFSETS) for time in (0, 0.05)]


def model_of(problem, readings, prior=None, modes=0, initial_modes=0, shapes=0, digits=9, **more):
    plan = Plan(Level(2, 5), digits, modes, initial_modes, shapes, 6 * bool(shapes), 1.0, **more)
    experiment = Experiment(problem, readings, prior)
    groups = Groups.split(MPI.COMM_SELF)
    return Model([run.Run(experiment, laws_of([experiment]), plan, groups)])


def likelihood_of(model, noise, x=None):
    x = model.prior.mean if x is None else x
    return MapEstimate.at(model, x, model.prior.whole.guess, [noise] * len(model.runs)).likelihood


def misfit_at_the_prior_mean(model):
    return likelihood_of(model, model.runs[0].experiment.first_noise).misfit(model.prior.mean)[0]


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
    return same * (
        noise.sd**2 * memory * np.outer(sd, sd)
        + (noise.sd * noise.sensor_scales.get("offsets", 0)) ** 2
    )


def assert_dense_misfit(readings, noise):
    model = model_of(DRIVEN, readings, Prior(theta=(0.01, 1), absorption="1 + x"))
    residual = DRIVEN.solve(theta=0.1, absorption="1 + x").readings(readings) - readings.values
    dense = residual @ np.linalg.solve(covariance(readings, noise), residual) / 2
    likelihood = likelihood_of(model, noise)
    assert likelihood.misfit(model.prior.mean)[0] == pytest.approx(dense, rel=1e-7)
    volume = np.linalg.slogdet(2 * np.pi * covariance(readings, noise))[1]
    assert likelihood.parts[0].log_normaliser == pytest.approx(-volume / 2)


@pytest.mark.parametrize("noise", NOISES, ids=["plain", "correlated", "offsets", "both"])
@pytest.mark.parametrize("layout", ["frames", "own stamps", "gaps", "scattered"])
def test_the_compressed_misfit_equals_a_dense_gaussian_one(layout, noise, monkeypatch):
    monkeypatch.setattr(run, "FEW_SENSORS", 0)
    readings = table(layout)
    assert_dense_misfit(
        readings, replace(noise, sensor_scales={}) if layout == "scattered" else noise
    )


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
    assert len(model.runs[0].experiment.readings) == 8 * 6
    misfit = misfit_at_the_prior_mean(model)
    assert misfit == pytest.approx(300 * 0.1**2 / 2, rel=1e-5)


def predictions(likelihood, x):
    (part,) = likelihood.parts
    readings, values = part.run.experiment.readings, part.run.basis.vectors @ part.coefficients(x)
    return values[readings.time_index, readings.sensor_index]


def test_inferred_inputs_give_the_solution_that_stating_them_gives():
    readings = table("frames", noise=1.0)
    inferred = Problem(ROD, initial="data", boundary="data")
    model = model_of(inferred, readings, Prior(theta=0.1, absorption=1), initial_modes=3, shapes=2)
    x, span, places = np.zeros(len(model.prior.mean)), readings.times[-1], model.runs[0].places
    x[places["initial"]][0] = 1.5
    x[places["boundary"]][[0, 3, 6 + 5]] = 2, 0.7, -0.4
    phase = f"pi*(t/{span} + 0.1)/1.2"
    sides = {"left": f"2 + 0.7*cos(3*{phase})", "right": f"-0.4*cos(5*{phase})"}
    stated = Problem(ROD, initial=1.5, boundary=sides).solve(theta=0.1, absorption=1)
    found = predictions(likelihood_of(model, Noise(1.0), x), x)
    assert found == pytest.approx(stated.readings(readings), abs=1e-6)


NAMED = {
    "initial": "2 + a*sin(3*x)",
    "boundary": {"left": "2 + sin(4*a*t)", "right": Transfer("h", flux="a*t")},
    "ambient": "room",
    "velocity": ["h - 1"],
    "unknowns": {"a": (0.5, 2), "h": (0, 3), "room": {"mean": 0.5, "sd": 0.2}},
}
INFERRED = {"initial": "data", "boundary": "data", "source": "x*t", "ambient": 0.5}


@pytest.fixture(
    scope="module",
    params=[(ROD, "gaps", INFERRED), (SQUARE, "frames", INFERRED), (ROD, "frames", NAMED)],
    ids=["rod", "square", "named"],
)
def everything(request):
    """A likelihood with all that can be inferred, a point, and a direction in each block."""
    (domain, layout, keys), rng = request.param, np.random.default_rng(0)
    readings = table(layout, domain.dimension, position_sd=0.01)
    sizes = {"initial_modes": 4, "shapes": 2} if keys is INFERRED else {}
    included = "immobile", "flow", "shared errors"
    problem, prior = Problem(domain, **keys), Prior(theta=(0.01, 1))
    model = model_of(problem, readings, prior, modes=4, digits=4, included=included, **sizes)
    x = model.prior.mean + 0.3 * rng.standard_normal(len(model.prior.mean))
    x[model.runs[0].split :] /= 30
    directions = np.zeros((len(model.prior.places), len(x)))
    for direction, place in zip(directions, model.prior.places.values()):
        direction[place] = rng.standard_normal(place.stop - place.start)
    return likelihood_of(model, NOISES[1], x), x, directions


@pytest.mark.parametrize("marginal", [False, True])
def test_the_gradient_is_right_in_every_block_at_two_points(everything, marginal):
    likelihood, first, directions = everything
    marginal = Marginal.of(likelihood.linear, np.full(len(first), 1e-3)) if marginal else None
    for x in (first, 0.5 * first):
        for d in directions[: None if marginal is None else -len(likelihood.parts[0].run.effects)]:
            far, near = (
                likelihood.misfit(x + h * d, marginal)[0]
                - likelihood.misfit(x - h * d, marginal)[0]
                for h in (4e-3, 2e-3)
            )
            slope = likelihood.misfit(x, marginal)[1] @ d
            assert slope == pytest.approx((8 * near - far) / 24e-3, rel=1e-6)


def test_the_hessian_is_that_of_a_dense_jacobian_by_differences(everything):
    likelihood, x, directions = everything
    readings = likelihood.parts[0].run.experiment.readings
    rows = np.array(
        [predictions(likelihood, x + h) - predictions(likelihood, x - h) for h in 1e-5 * directions]
    )
    dense = rows @ np.linalg.solve(covariance(readings, NOISES[1]), rows.T) / 4e-10
    hessian = directions @ likelihood.hessian(x) @ directions.T
    scale = np.sqrt(np.outer(dense.diagonal(), dense.diagonal()))
    assert np.abs((hessian - dense) / scale).max() < 1e-6


def test_the_adjoint_is_the_transpose_of_the_tangent_in_either_order(everything, monkeypatch):
    likelihood, x, directions = everything
    (part,), tangents = likelihood.parts, []
    directions, reduce = directions[:, : part.run.split], part.run.basis.reduce
    weights = np.random.default_rng(0).standard_normal(part.fixed.shape)
    for mixes_first in (False, True):
        monkeypatch.setattr(type(part.forward), "mixes_first", mixes_first)
        evaluation = part.forward(x[: part.run.split])
        tangents.append(evaluation.tangent(directions, reduce))
        backwards = directions @ evaluation.adjoint(weights, reduce)
        assert backwards == pytest.approx(np.tensordot(tangents[-1], weights), rel=1e-8)
    assert np.abs(tangents[0] - tangents[1]).max() < 1e-10 * np.abs(tangents[0]).max()


def test_a_failure_of_the_solver_is_an_infinite_misfit(monkeypatch):
    def fail(*_):
        raise SolverFailure

    model = model_of(DRIVEN, table("frames"), Prior(absorption=1))
    likelihood = likelihood_of(model, NOISES[0])
    monkeypatch.setattr(Cholesky, "factorise", fail)
    assert likelihood.misfit(model.prior.mean + 0.1)[0] == np.inf


def test_binning_adds_no_bias_where_pixels_are_missing(monkeypatch):
    monkeypatch.setattr(binning, "MOST_SENSORS", 8)
    x, times = np.linspace(0, 1, 50), np.linspace(0, 1, 6)
    exact = DRIVEN.solve(theta=0.1, absorption=1)(x, times)
    exact[:2, :4] = np.nan  # saturated, say
    readings = Observations.from_arrays(times, x, exact, noise=0.01)
    model = model_of(DRIVEN, readings, Prior(theta=(0.01, 1), absorption=1))
    assert misfit_at_the_prior_mean(model) < 0.1
