"""The errors that a design simulates, and what `information` and `study` say of each unknown."""

import numpy as np
import pytest
from mpi4py import MPI
from numpy import cos, exp, pi, sin
from workflows.experiments import TORUS, doubts

import fempde
from fempde import Design, Domain, Job, Prior, Problem
from fempde.efficiency.simulation import Simulation

# u = 5 + exp(-t) (2 + A exp(-4 pi^2 D t) cos(2 pi x)), with f = 1
WAVE = Problem(TORUS, initial="7 + cos(2*pi*x)", ambient=5, horizon=1)
TRUTH, RATE, TIMES = {"D": 0.05, "absorption": 1}, 1 + 0.2 * pi**2, np.arange(1, 21) / 20
KNOWN = Prior(absorption=1)


def wave(x, t):
    return 5 + 2 * exp(-t) + exp(-RATE * t) * cos(2 * pi * x)


def sensed(x, seed=0, **errors):
    """By (sensor, time), with the standard normal numbers that were drawn."""
    design = Design.grid(x, TIMES, noise=1e-5, **errors)
    simulation = Simulation.of(WAVE, design, np.array([0.05]), 1, MPI.COMM_SELF)
    values = simulation.sensed(np.random.default_rng(seed)).values.reshape(len(x), -1)
    return values, np.random.default_rng(seed).standard_normal((3, len(x), 1))


def test_sensors_show_the_closed_form_at_their_true_places_lags_and_gains():
    x = np.array([0.0, 0.3, 0.6, 0.99])
    values, z = sensed(x, position_sd=0.05, lag_sd=0.1, gain_sd=0.2)
    places, lags, gains = x[:, None] + 0.05 * z[0], 0.1 * abs(z[1]), 1 + 0.2 * z[2]

    def lagged(rate):
        return (exp(-rate * TIMES) - rate * lags * exp(-TIMES / lags)) / (1 - rate * lags)

    exact = 5 + gains * (2 * lagged(1) + lagged(RATE) * cos(2 * pi * places))
    assert np.abs(values - exact).max() < 1e-6


def test_positions_alone_need_no_history():
    x = np.array([0.1, 0.7])
    values, z = sensed(x, position_sd=0.05)
    assert np.abs(values - wave(x[:, None] + 0.05 * z[0], TIMES)).max() < 1e-6


@pytest.mark.parametrize("count", [5, 48])
@pytest.mark.parametrize(
    "errors",
    [
        {"gain_sd": 0.03, "lag_sd": 0.02, "position_sd": 0.02, "offset_sd": 0.02},
        {"shared_sd": 0.1, "shared_correlation": 0.8, "relative_noise": 0.002},
    ],
)
def test_the_predicted_sd_is_that_of_generalised_least_squares(count, errors):
    places = np.linspace(0.02, 0.4, count)
    design = Design.grid(places, TIMES, noise=0.005, **errors)
    x, t = np.repeat(places, 20), np.tile(TIMES, count)
    u, decay = wave(x, t), exp(-RATE * t)
    columns = {
        "gain_sd": u - 5,
        "lag_sd": 2 * exp(-t) + RATE * decay * cos(2 * pi * x),
        "position_sd": 2 * pi * decay * sin(2 * pi * x),
        "offset_sd": 1 + 0 * u,
    }
    covariance = np.diag(0.005**2 + (design.relative_noise * u) ** 2)
    covariance += design.shared_sd**2 * 0.8 ** (20 * abs(t - t[:, None]))
    for key, column in columns.items():
        covariance += getattr(design, key) ** 2 * np.outer(column, column) * (x == x[:, None])
    score = 4 * pi**2 * t * decay * cos(2 * pi * x)
    found = fempde.information(WAVE, design, **TRUTH, prior=KNOWN)
    exact = (score @ np.linalg.solve(covariance, score)) ** -0.5
    assert found.parameters["D"]["predicted_sd"] == pytest.approx(exact, rel=0.03)


@pytest.mark.slow
def test_each_layout_has_its_own_share_lost_whatever_the_horizon():
    long = Problem(TORUS, initial="7 + cos(2*pi*x)", ambient=5, horizon=1e9)
    spread, bunched = (Design.grid(x, TIMES, noise=0.01) for x in ([0, 0.25, 0.5], [0, 0.05, 0.1]))
    cases = (WAVE, spread), (long, spread), (WAVE, bunched)
    first, again, other = (fempde.information(*case, **TRUTH) for case in cases)
    assert first.lost == pytest.approx(
        1 - (first.predicted_sd_known_absorption / first.predicted_sd) ** 2
    )
    assert abs(first.lost - other.lost) > 0.05
    assert (again.predicted_sd, again.efficient) == (first.predicted_sd, first.efficient)


NO_D = Problem(
    TORUS,
    initial="2 + A*cos(2*pi*x)",
    diffusivity="k",
    unknowns={"k": (0.005, 0.5), "A": (0.1, 10)},
    horizon=1,
)
NAMED = {"unknowns": {"k": 0.05, "A": 1}, "absorption": 1, "prior": KNOWN}


def test_named_unknowns_have_the_sds_of_their_closed_form(tmp_path):
    found = fempde.information(NO_D, Design.white_noise(1e6), **NAMED)
    t = (np.arange(2000) + 0.5) / 2000
    scores = exp(-RATE * t) * np.array([-4 * pi**2 * t, 1 + 0 * t])
    exact = np.sqrt(np.linalg.inv(1e6 * scores @ scores.T / 4000).diagonal())
    assert [found.parameters[name]["predicted_sd"] for name in "kA"] == pytest.approx(exact, 1e-3)
    assert found.summary()["theta"] is found.predicted_sd is None
    assert fempde.load(found.save(tmp_path)).summary() == found.summary()


def test_unknowns_that_cannot_be_separated_are_named_together():
    unknowns = {"a": (0.1, 10), "b": (0.1, 10)}
    problem = Problem(Domain.box([0, 1]), initial=0, source="a*b*x", unknowns=unknowns, horizon=1)
    found = fempde.information(problem, D=0.05, unknowns={"a": 1, "b": 2})
    assert len(found.doubts) == 1
    assert "separate a, b:" in doubts(found)
    assert found.parameters["D"]["identifiable"]


def small_study(**options):
    design = Design.grid(6, 20, noise=0.01, gain_sd=0.01)
    return fempde.study("coverage", NO_D, design, **NAMED, **{"method": "laplace"} | options)


@pytest.mark.slow
def test_a_study_scores_each_unknown(tmp_path):
    study = small_study(replicates=4)
    (row,) = study.rows
    for name, true in NAMED["unknowns"].items():
        held = [each[f"lower_{name}"] <= true <= each[f"upper_{name}"] for each in study.replicates]
        wrong = [each["trusted"] and not yes for each, yes in zip(study.replicates, held)]
        own = row["parameters"][name]
        assert (own["coverage"], own["trusted_and_wrong"]) == (np.mean(held), np.mean(wrong))
        assert 0.6 < own["sd_over_efficient"] < 2
    assert fempde.load(study.save(tmp_path)).summary() == study.summary()


@pytest.mark.slow
def test_a_study_that_stops_inside_its_fits_ends_as_one_that_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr("fempde.workflows.study.GRACE", 0.0)
    options, study, stops = {"replicates": 1, "method": "hmc", "ess": 6000}, None, 0
    while study is None and stops < 200:
        try:
            study = small_study(**options, job=Job(checkpoint=tmp_path / "a.npz", max_time=0.5))
        except fempde.Stopped:
            stops += 1
    assert stops > 1
    assert study.replicates == small_study(**options).replicates
