"""Records that are sound, but far from an even grid of smooth readings."""

from dataclasses import replace

import numpy as np
import pytest
from workflows.experiments import ROD, on_rod, read, sds_off

import fempde
from fempde import Design, Domain, Observations, Prior, Problem

BAR = Domain.box([0, 1])
INFERRED = Problem(BAR, initial="data", boundary="data")


def fit(problem, readings, **options):
    return fempde.fit(problem, readings, method="laplace", **options)


def noisy(times, x, u, noise):
    errors = noise * np.random.default_rng(0).standard_normal(u.shape)
    return Observations.from_arrays(times, x, u + errors)


def test_a_thermal_wave_of_many_periods_gives_its_theta():
    t, x, k = np.arange(45 * 8) / 8, np.linspace(0, 1, 6), np.sqrt(2 * (0.05 + 2j * np.pi))
    u = np.exp(2j * np.pi * t[:, None] - k * x).real + 2 * np.exp(-np.sqrt(0.1) * x)
    result = fit(INFERRED, noisy(t, x, u, 0.02))
    assert result.trusted
    assert sds_off(result, 1) < 4
    assert result.theta.sd < 0.01


def test_a_jump_between_readings_widens_the_interval_to_cover():
    stepped = Problem(BAR, initial=0, boundary={"left": "10*(t > 0.3)", "right": 0})
    t, x = np.linspace(0, 1, 51), np.linspace(0, 1, 8)
    result = fit(INFERRED, noisy(t, x, stepped.solve(theta=0.3, absorption=1)(x, t), 0.05))
    assert "jumps between two readings" in " ".join(result.notes)
    assert sds_off(result, 0.3) < 3  # the jump came at the very start of its gap: sqrt(3) sd


def test_a_point_release_is_not_lost_between_the_nodes_of_a_coarse_mesh():
    t, x = np.linspace(0.05, 1, 20)[:, None], np.linspace(0.05, 0.95, 10)
    images = [2 * k + side for k in range(-2, 3) for side in (0.437, -0.437)]
    u = sum(np.exp(-((x - c) ** 2) / (0.2 * t) - t) for c in images) / np.sqrt(0.2 * np.pi * t)
    release = Problem(BAR, initial="exp(-(x - 0.437)^2/2e-6)/sqrt(2e-6*pi)")
    result = fit(release, noisy(t[:, 0], x, u, 0.01))
    assert result.trusted
    assert sds_off(result) < 4


@pytest.mark.parametrize(
    "times",
    [np.r_[1e-9, np.linspace(0.1, 1, 10)], np.geomspace(1e-2, 1e5, 40)],
    ids=["hair", "log"],
)
def test_times_may_span_many_decades(times):
    problem = Problem(BAR, initial="1 + 2*sin(pi*x)^2", boundary="1 + 0.5*x")
    readings = fempde.simulate(problem, Design.grid(8, times, noise=0.01), D=0.1, absorption=1)
    result = fit(problem, readings)
    assert result.trusted
    assert sds_off(result, 0.2) < 4
    alone, with_early = (result.predict([0.5], t).mean[-1] for t in ([1.0], [1e-9, 1.0]))
    assert with_early == pytest.approx(alone, rel=1e-4)


def test_a_stated_amplitude_leaves_the_level_of_f_free():
    readings = read(on_rod(lambda x: 2 + 0.007 * np.cos(np.pi * x[0])))
    result = fit(ROD, readings, prior=Prior(amplitude=0.005))
    assert sds_off(result) < 4
    assert result.absorption.mean.x.array.mean() == pytest.approx(2, rel=0.02)


def test_a_wild_reading_is_named_and_does_not_move_theta():
    readings = read(on_rod(), stated=False)
    values = readings.values.copy()
    values[123] = -999
    sound, spoilt = (fit(ROD, replace(readings, values=each)) for each in (readings.values, values))
    assert "-999" in spoilt.warnings[0]
    assert spoilt.theta.mean == pytest.approx(sound.theta.mean, abs=0.5 * sound.theta.sd)


def test_a_run_of_wild_readings_is_the_first_doubt():
    readings = read(on_rod(), stated=False)
    values = readings.values.copy()
    values[123:130] = -999
    assert "-999" in fit(ROD, replace(readings, values=values)).doubts[0]


def test_readings_without_noise_are_not_doubted():
    result = fit(ROD, read(on_rod(), noise=0, stated=False))
    assert result.trusted
    assert result.theta.mean == pytest.approx(0.1, rel=1e-3)
