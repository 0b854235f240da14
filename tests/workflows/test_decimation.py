"""Logs that are read far more often than their sample can change."""

import long_records
import numpy as np
import pytest

import fempde
from fempde import Domain, Observations, Problem
from fempde.model import decimation
from fempde.model.experiment import Experiment

TIMES, PLACES = np.arange(6000.0), np.linspace(0, 1, 4)
INFERRED = Problem(Domain.box([0, 1]), initial="data", boundary="data")


@pytest.fixture(autouse=True)
def _short_logs_count_as_long(monkeypatch):
    monkeypatch.setattr(decimation, "MOST_FRAMES", 1000)


def waves(period=500.0, heights=(1, 1, 1, 1)):
    noise = 0.01 * np.random.default_rng(0).standard_normal((len(TIMES), 4))
    return np.outer(np.sin(2 * np.pi * TIMES / period), heights) + noise


def fitted(values, problem=INFERRED, **stated):
    return Experiment(problem, Observations.from_arrays(TIMES, PLACES, values, **stated)).readings


def test_blocks_have_their_readings_mean_time_and_value_and_a_smaller_sd():
    found = fitted(values := waves(), noise=0.01)
    assert found.times == pytest.approx(2.5 + TIMES[::6])
    assert found.values == pytest.approx(values.reshape(-1, 6, 4).mean(axis=1).T.ravel())
    assert found.sd == pytest.approx(0.01 / np.sqrt(6))


def test_a_block_with_a_gap_is_left_out():
    values = waves()
    values[[0, 100], [1, 2]] = np.nan
    found = fitted(values)
    assert np.bincount(found.sensor_index).tolist() == [1000, 999, 999, 1000]
    assert len(found.times) == 1000


def test_sensors_that_are_read_in_turn_keep_their_own_stamps():
    table = Observations.from_arrays(TIMES, PLACES, waves()).to_frame()
    table["t"] += 0.75 * table["x"]
    found = Experiment(INFERRED, Observations.from_frame(table)).readings
    assert len(found) > 3990
    assert found.times[found.time_index[found.sensor_index == 1]] == pytest.approx(
        2.75 + TIMES[::6]
    )


@pytest.mark.parametrize(
    ("heights", "period", "width"),
    [((1, 0.1, 0, 0), 7, 1), ((1, 0.1, 0, 0), 16, 3), ((1, 0, 0, 1), 7, 6)],
)
def test_a_wave_that_two_neighbours_see_is_kept(heights, period, width):
    assert len(fitted(waves(period, heights)).times) == len(TIMES) // width


@pytest.mark.parametrize(
    "stated", [{"boundary": 0}, {"boundary": {"left": "data", "right": "sin(t)"}}]
)
def test_stated_inputs_are_not_averaged(stated):
    assert len(fitted(waves(), Problem(Domain.box([0, 1]), initial=0, **stated)).times) == 6000


@pytest.mark.slow
def test_the_means_give_the_posterior_of_the_whole_log_and_predict_once_saved(
    monkeypatch, tmp_path
):
    case = long_records.log(np.random.default_rng(0), 5000, missing=1e-3)
    means = case.fit()
    monkeypatch.setattr(decimation, "MOST_FRAMES", 10**6)
    whole = case.fit()
    assert len(means.observations) < len(whole.observations) / 3
    assert means.trusted
    one, other = means.parameters["D"], whole.parameters["D"]
    assert abs(one.mean - other.mean) < 0.7 * other.sd
    assert one.sd == pytest.approx(other.sd, rel=0.2)

    at = case.readings.sensors[1:3], case.readings.times[[100, 2500, -1]]
    expected = whole.predict(*at)
    monkeypatch.setattr(decimation, "MOST_FRAMES", 1000)
    found = fempde.load(means.save(tmp_path)).predict(*at)
    assert found.mean == pytest.approx(means.predict(*at).mean)
    assert found.mean == pytest.approx(expected.mean, abs=long_records.NOISE)
