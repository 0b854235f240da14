"""Real sensors and cameras: their errors are found, and D's interval still holds the truth."""

from dataclasses import replace

import instruments
import numpy as np
import pytest
from instruments import SENSORS, D, rod

from fempde import Observations, Problem
from fempde.model.experiment import Experiment


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_right(case, result=None):
    result = result or case.fit()
    assert result.doubts == ()
    for name, truth in case.truth.items():
        assert abs(result.parameters[name].mean - truth) < 4 * result.parameters[name].sd
    return result


@pytest.fixture(scope="module")
def clean():
    return assert_right(rod(np.random.default_rng(0), stated=True))


def test_learning_the_sensors_costs_clean_readings_little(clean):
    case = rod(np.random.default_rng(0), stated=True)
    exact = replace(case.readings, gain_sd=0, lag_sd=0, position_sd=0)
    ideal = replace(case, readings=exact).fit()
    assert ideal.instrument == {}
    assert ideal.D.sd < clean.D.sd < 1.5 * ideal.D.sd
    assert clean.warnings == ()


@pytest.mark.parametrize(
    ("kind", "errors"),
    [
        ("gains", [0.01, -0.02, 0.015, 0, -0.01, 0.02]),
        ("lags", [2, 5, 3, 6, 2.5, 4]),
        ("positions", [1e-3, -1e-3, 2e-3, 0, -1.5e-3, 1e-3]),
    ],
)
def test_each_sensor_s_own_error_is_found(kind, errors, rng):
    errors, case = np.array(errors), rod(rng, stated=True)
    u = instruments.heated()(SENSORS + errors * (kind == "positions")).T
    u = instruments.apparatus.lagged(u, 1.0, errors) if kind == "lags" else u
    y = 20 + u[::8] * (1 + errors * (kind == "gains")) + 0.03 * rng.standard_normal((300, 6))
    readings = Observations.from_arrays(case.readings.times, SENSORS, y)
    found = assert_right(replace(case, readings=readings)).instrument[kind]
    assert np.abs((found.mean.ravel() - errors) / found.sd.ravel()).max() < 4
    assert np.median(found.sd) < np.abs(errors).max() / 3


def test_the_budget_adds_up_and_names_the_largest_source(rng):
    result = assert_right(rod(rng, positions=1e-3))
    sources = dict(result.uncertainty.sources)
    assert sources.pop("mesh") < 0.1 * result.D.sd
    assert np.linalg.norm(list(sources.values())) == pytest.approx(result.D.sd)
    assert max(sources, key=sources.get) == "positions"


def test_an_error_that_the_sensors_share_is_found(rng, clean):
    result = assert_right(rod(rng, shared=0.05, stated=True))
    assert result.noise.shared_sd == pytest.approx(0.05, rel=0.4)
    assert result.noise.sd == pytest.approx(0.03, rel=0.1)
    assert clean.noise.shared_sd == 0


def test_noise_in_proportion_to_the_signal_is_found(rng, clean):
    result = assert_right(rod(rng, proportion=0.01, stated=True))
    sds = np.hypot(0.003, 0.01 * (result.fitted - 20))
    assert np.median(np.abs(np.log(result.noise.sd * result.noise_profile / sds))) < 0.1
    assert not clean.noise.grows_with_signal


def test_many_sensors_gains_join_the_noise(rng):
    sensors = np.linspace(0.01, 0.28, 60)
    result = assert_right(rod(rng, gains=0.02, stated=True, sensors=sensors))
    assert result.instrument["gains"].scale == pytest.approx(0.02, rel=0.35)


@pytest.mark.parametrize(
    "keys", [{"immobile": 0.3, "uneven": 0.3, "flicker": 0.02}, {"uneven": 0.3, "reference": False}]
)
def test_a_bleach_from_raw_frames_gives_d_and_the_immobile_fraction(keys, rng):
    result = assert_right(instruments.bleach(rng, absorption="constant", **keys))
    assert result.D.sd < 0.05 * result.D.mean
    assert result.parameters["immobile"].sd < 0.02


@pytest.mark.slow
def test_a_bright_spot_at_the_edge_is_not_misled_by_a_mask_that_is_too_tight(rng):
    result = assert_right(instruments.bleach(rng, spot=0.36, counts=20_000, absorption=0.0))
    assert result.D.sd < 0.01 * result.D.mean


@pytest.mark.slow
def test_a_crop_of_a_larger_sheet_in_jpeg_frames_is_trusted_and_covers(rng):
    assert_right(instruments.sheet(rng))


@pytest.mark.parametrize("noise", [0.01, None])
def test_a_flash_with_one_sensor_reaches_the_right_mode(noise, rng):
    result = assert_right(instruments.flash(rng, noise=noise))
    assert result.D.sd < 0.01 * result.D.mean
    assert result.noise.sd == pytest.approx(0.01, rel=0.1)


@pytest.mark.slow
def test_one_sensor_cannot_tell_d_from_an_unknown_start(rng):
    case = instruments.flash(rng, absorption="constant")
    assert not replace(case, problem=Problem(case.problem.domain, initial="data")).fit().trusted


def test_a_thin_box_is_not_thrown_by_modes_that_its_sensors_cannot_see(rng):
    assert np.ptp(assert_right(instruments.thin_box(rng)).D.interval()) < 3.92 * 0.015 * 0.05


def test_the_horizon_does_not_change_a_fit(rng):
    case = instruments.thin_box(rng)
    far = Problem(case.problem.domain, initial="2 + cos(2*pi*x) + cos(pi*x)", horizon=1e9)
    assert Experiment(far, case.readings).duration == 1
    assert replace(case, problem=far).fit().D.mean == pytest.approx(case.fit().D.mean, rel=1e-9)


@pytest.mark.parametrize("experiment", ["open_flash", "soil", "quench"])
def test_named_unknowns_and_other_geometries_are_recovered(experiment, rng):
    case = getattr(instruments, experiment)(rng)
    result = assert_right(case)
    assert all(result.parameters[name].sd < 0.02 * truth for name, truth in case.truth.items())


@pytest.mark.slow
def test_d_and_a_flow_are_recovered_together(rng):
    assert_right(instruments.flow(rng))


def test_three_runs_that_agree_narrow_the_interval_by_the_root_of_three(rng):
    result = assert_right(instruments.three_rods(rng))
    own = np.mean([run.D.sd for run in result.runs])
    assert result.D.sd / own == pytest.approx(3**-0.5, rel=0.25)
    assert result.between_runs_sd == 0


def test_three_runs_that_disagree_widen_it_and_say_so(rng):
    result = instruments.three_rods(rng, apart=0.1).fit()
    assert [run.D.mean for run in result.runs] == pytest.approx(D * np.r_[0.9, 1, 1.1], rel=0.01)
    assert result.between_runs_sd == pytest.approx(0.1 * D, rel=0.1)
    assert result.D.sd > 0.1 * D / 3**0.5
    assert "scatter" in " ".join(result.notes)
