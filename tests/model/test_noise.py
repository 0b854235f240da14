"""Simulated noise has its law, the estimators find it, and bins are means."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import errors_off, lattice, midpoints
from scipy.signal import lfilter

from fempde import Design, Domain, InputError, Observations
from fempde.inference.noise_shapes import correlation_time, sensor_scales
from fempde.model.binning import binned
from fempde.model.noise import roughness
from fempde.model.series import panels

ROD = Domain.box([0, 1])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("correlation", "offsets"), [(0, 0), (0.75, 0), (0.75, 0.4)])
def test_simulated_noise_has_its_covariance_at_irregular_times(correlation, offsets, rng):
    times = np.array([0.1, 0.2, 0.3, 0.33, 0.6, 0.7])
    design = Design.grid(8000, times, noise=0.5, correlation=correlation, offset_sd=offsets)
    errors = design.corrupt(design.blank(ROD, 0, None), rng).values.reshape(8000, 6).T
    expected = 0.25 * correlation ** (np.abs(times - times[2]) / 0.1) + offsets**2
    for row, covariance in zip(errors, expected):
        assert errors_off((row * errors[2])[None], covariance) < 4
        assert errors_off((row**2)[None], 0.25 + offsets**2) < 4
    assert errors_off((errors[-1, :-1] * errors[0, 1:])[None], 0) < 4


@pytest.mark.parametrize(
    ("domain", "integral"), [(Domain.box([0, 2]), 8 / 3), (Domain.shape("disk"), np.pi / 4)]
)
def test_white_noise_readings_weigh_a_function_by_n_times_its_norm(domain, integral, rng):
    design = Design.white_noise(1e4)
    readings = design.corrupt(design.blank(domain, 1, 3), rng)
    x, t = readings.sensors[readings.sensor_index, 0], readings.times[readings.time_index]
    assert np.sum((x * t / readings.sd) ** 2) == pytest.approx(1e4 * integral * 26 / 3, rel=1e-4)
    assert errors_off((readings.values / readings.sd)[None] ** 2, 1) < 4


def as_panels(series, times):
    return panels(Observations.from_arrays(times, midpoints(len(series)), series.T), 0)


def test_the_first_guess_of_the_sd_ignores_a_smooth_signal(rng):
    times = np.linspace(0, 1, 2000)
    series = 5 * np.sin(9 * times) + 0.1 * rng.standard_normal((10, 2000))
    assert roughness(as_panels(series, times)) == pytest.approx(0.1, rel=0.04)


def estimated_correlation(correlation, rng):
    """From short series with gaps and offsets, in which a plain estimate is far too low."""
    series = lfilter([1], [1, -correlation], rng.standard_normal((60, 80)))[:, 50:]
    series += 3 * rng.standard_normal((60, 1))
    series[rng.random(series.shape) < 0.15] = np.nan
    parts = as_panels(series, np.arange(30.0))
    time = correlation_time(parts, [part.values[None] for part in parts], 30)
    return np.exp(-1 / time) if time else 0


def test_the_correlation_in_time_is_estimated_without_bias(rng):
    estimates = [estimated_correlation(0.75, rng) for _ in range(80)]
    assert errors_off(np.array([estimates]), 0.75) < 4
    assert np.std(estimates) < 0.04


def test_independent_noise_is_seldom_taken_for_correlated(rng):
    assert np.count_nonzero([estimated_correlation(0, rng) for _ in range(50)]) <= 1


def test_the_sd_of_many_sensors_offsets_is_the_excess_of_the_means_variance(rng):
    means = rng.standard_normal(50)
    means *= np.sqrt((1 / 20 + 4**2) / np.mean(means**2))
    gram, kinds = np.full((50, 1, 1), 20.0), np.zeros(1, int)
    large, small = (
        sensor_scales(gram, 20 * each[:, None, None], kinds, np.zeros(1), [0])[0]
        for each in (means, means / 18)
    )
    assert large == pytest.approx(4, rel=0.07)
    assert small == 0


@pytest.mark.parametrize("kind", [0, 1])
def test_gains_are_told_from_offsets_where_u_hardly_varies_whichever_came_first(kind, rng):
    columns = np.stack(np.broadcast_arrays(1.0, 1 - 0.1 * np.exp(-np.arange(50) / 10)))
    gram, kinds = np.tile(columns @ columns.T, (2000, 1, 1)), np.arange(2)
    errors = 3 * rng.standard_normal((2000, 1)) * columns[kind] + rng.standard_normal((2000, 50))
    found = sensor_scales(
        gram, (errors @ columns.T)[..., None], kinds, 3.0 * (kinds != kind), [0, 1]
    )
    assert found[kind] == pytest.approx(3, rel=0.15)
    assert found[1 - kind] < found[kind] / 2


def test_bins_are_small_at_a_sharp_spot_and_large_elsewhere(rng):
    points, times = lattice(midpoints(128), 2), np.arange(20.0)
    variance, squares = 2e-4 * (1 + times[:, None]), np.square(points - 0.4).sum(axis=1)
    exact = 1 - 2e-4 / variance * np.exp(-squares / (2 * variance))
    noisy = Observations.from_arrays(
        times, points, exact + 0.005 * rng.standard_normal(exact.shape)
    )
    means, bins = binned(noisy)
    sizes, away = np.diff(bins.indptr), np.linalg.norm(means.sensors - 0.4, axis=1)
    assert set(sizes[away < 0.015]) == {4}
    assert set(sizes[away > 0.2]) == {16}
    changes = exact - exact.mean(axis=0)
    all_small = 4 * np.square(changes.reshape(20, 64, 2, 64, 2).mean(axis=(2, 4))).sum()
    assert np.square(changes @ bins.T).sum(axis=0) @ sizes > 0.97 * all_small
    same = binned(Observations.from_arrays(times, points, exact), like=noisy)[1]
    assert not (same != bins).nnz


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frames", [1, 2, 3, 20])
def test_blank_pixels_cost_merged_bins_no_more_than_small_ones(frames, rng):
    points, times = lattice(midpoints(128), 2), 1.0 + np.arange(frames)
    values = np.exp(-times[:, None] / 10) * np.cos(3 * points[:, 0])
    values[rng.random(values.shape) < 0.03 * (points[:, 1] < 0.5)] = np.nan
    means, bins = binned(Observations.from_arrays(times, points, values))
    kept = np.diff(bins.indptr)[means.sensor_index].sum()
    whole = np.isfinite(values.reshape(frames, 64, 2, 64, 2)).all(axis=(2, 4))
    assert kept >= 4 * whole.sum()
    assert frames < 20 or len(means.sensors) < 3000


@pytest.mark.parametrize("own_sd", [False, True])
def test_bins_are_weighted_means_of_neighbours_and_keep_all_the_precision(own_sd, rng):
    points = lattice(midpoints(100), 2)
    readings = Observations.from_arrays([1, 2], points, rng.random((2, 10_000)), noise=0.2)
    if own_sd:
        readings = replace(readings, noise=None, sd=0.1 + readings.sensors[:, 0].repeat(2))
    means, bins = binned(readings)
    assert 1000 < len(means.sensors) <= 4096
    home = bins.argmax(axis=0)
    assert np.abs(means.sensors[home] - readings.sensors).max() < 0.02
    frame = readings.to_frame().assign(bin=home[readings.sensor_index])
    frame["weight"] = frame.get("sd", 0.2) ** -2
    sums = frame.assign(u=frame.u * frame.weight).groupby(["bin", "t"]).sum()
    assert np.allclose(means.values, sums.u / sums.weight)
    assert np.allclose(means.sd**-2, sums.weight)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Design.white_noise(0),
        lambda: Design.white_noise(np.nan),
        lambda: Design.grid(5, 5, noise=-1),
        lambda: Design.grid(5, 5, noise=1, correlation=1),
        lambda: Design.grid(0, 5, noise=1).blank(ROD, 0, 1),
        lambda: Design.grid(5, 0, noise=1).blank(ROD, 0, 1),
        lambda: Design.grid(5, 5, noise=1).blank(ROD, 0, None),
        lambda: Design.grid(10**6, 10**3, noise=1).blank(ROD, 0, 1),
        lambda: Design.readings([1, 2], [0.1, 0.2, 0.3], noise=1).blank(ROD, 0, 2),
    ],
)
def test_an_impossible_design_is_refused(make):
    with pytest.raises(InputError):
        make()
