"""Fits of a rod: what they find, what they flag, and what they must not depend on."""

from dataclasses import replace

import long_records
import numpy as np
import oracles
import pytest
from scipy import stats
from scipy.signal import lfilter
from workflows.experiments import ROD, TIMES, X, doubts, on_rod, read, sds_off

import fempde
from fempde import Design, Domain, InputError, Observations, Prior, Problem
from fempde.pde.resolution import MOST_UNKNOWNS

EXACT = on_rod()
INFERRED = Problem(Domain.box([X[0], X[-1]]), initial="data", boundary="data")


def fit(readings, problem=ROD, **options):
    return fempde.fit(problem, readings, method="laplace", **options)


@pytest.fixture(scope="module")
def sound():
    return fit(read(EXACT))


def test_theta_and_f_are_recovered(sound):
    assert sds_off(sound) < 4
    assert sound.theta.sd < 0.002
    assert abs(sound.mesh_bias) < 0.1
    draws = sound.absorption.draws(X[:, None])
    assert (np.abs(draws.mean(axis=0) - oracles.rod_f([X])) / draws.std(axis=0)).max() < 4
    assert draws.std(axis=0)[3:-3].max() < 0.2
    assert sound.absorption.varies


def test_the_sampler_and_the_laplace_approximation_agree_on_strong_data(sound):
    sampled = fempde.fit(ROD, read(EXACT))
    assert sampled.ess >= 1000
    assert sampled.rhat < 1.01
    assert oracles.errors_off(sampled.draws["theta"], sound.theta.mean) < 4
    assert (
        oracles.errors_off((sampled.draws["theta"] - sound.theta.mean) ** 2, sound.theta.sd**2) < 4
    )


def test_a_constant_f_is_not_said_to_vary():
    assert fit(read(on_rod(lambda x: 1 + 0 * x[0]))).absorption.varies is False


def test_simulated_readings_are_far_more_exact_than_their_noise_whatever_the_pins():
    pinned = Problem(
        Domain.box([0, 1], cells=4, degree=1), initial=oracles.rod_u0, boundary=oracles.RAMP
    )
    design = Design.grid(X, TIMES, noise=1e-5)
    readings = fempde.simulate(pinned, design, theta=0.1, absorption=oracles.rod_f)
    assert oracles.errors_off(((readings.values - EXACT.T.ravel())[None] / 1e-5) ** 2, 1) < 4


def test_the_reported_bias_of_a_pinned_mesh_is_how_far_it_moves_theta(sound):
    domain = Domain.box([0, 1], cells=20, degree=1)
    coarse = fit(read(EXACT), Problem(domain, initial=oracles.rod_u0, boundary=oracles.RAMP))
    moved = (coarse.theta.mean - sound.theta.mean) / sound.theta.sd
    assert coarse.unknowns == 21
    assert coarse.mesh_bias == pytest.approx(moved, abs=0.25)
    assert "mesh is too coarse" in doubts(coarse)


def test_on_a_large_mesh_degree_1_bounds_the_bias_of_degree_2(monkeypatch):
    domain = Domain.box([0, 1], cells=80, degree=2)
    problem = Problem(domain, initial=oracles.rod_u0, boundary=oracles.RAMP)
    measured = fit(read(EXACT), problem)
    monkeypatch.setitem(MOST_UNKNOWNS, 1, 200)
    bounded = fit(read(EXACT), problem)
    assert bounded.theta.mean == pytest.approx(measured.theta.mean, abs=0.1 * measured.theta.sd)
    assert abs(measured.mesh_bias) < abs(bounded.mesh_bias) < 0.1
    coarse = Domain.box([0, 1], cells=5, degree=2)
    monkeypatch.setitem(MOST_UNKNOWNS, 1, 20)
    doubted = fit(read(EXACT), Problem(coarse, initial=oracles.rod_u0, boundary=oracles.RAMP))
    assert "mesh is too coarse" in doubts(doubted)


def test_few_sensors_settle_an_inferred_boundary_in_2d_however_far_from_zero():
    def theta(level):
        case = long_records.film(np.random.default_rng(0), 9, 9, 12, loss=0)
        readings = replace(case.readings, values=case.readings.values + level)
        found = fit(readings, case.problem, prior=Prior(absorption=0))
        assert found.trusted
        return found.theta

    near, far = theta(0), theta(300)
    assert far.mean == pytest.approx(near.mean, abs=0.5 * near.sd)
    assert far.sd == pytest.approx(near.sd, rel=0.2)


@pytest.mark.parametrize("stated", [True, False])
def test_sound_data_are_trusted(stated):
    for seed in range(4):
        assert fit(read(EXACT, stated=stated, seed=seed)).warnings == ()


@pytest.mark.parametrize("stated", [True, False])
def test_growth_is_flagged(stated):
    assert "growth" in doubts(fit(read(on_rod(lambda x: -0.2 + 0 * x[0]), stated=stated)))


@pytest.mark.parametrize("stated", [pytest.param(True, marks=pytest.mark.slow), False])
def test_a_drift_is_flagged(stated):
    found = doubts(fit(read(EXACT + 0.3 * TIMES[:, None] ** 2, stated=stated)))
    assert "does not fit" in found or "ambient level" in found


def test_noise_far_above_what_was_stated_is_flagged():
    values = read(EXACT, 0.04).values.reshape(len(X), -1).T
    assert "times the stated noise" in doubts(
        fit(Observations.from_arrays(TIMES, X, values, noise=0.02))
    )


def test_data_at_the_edge_of_the_prior_on_theta_are_flagged():
    assert not fit(read(EXACT), prior=Prior(theta=(0.11, 1))).trusted


def test_clean_data_lose_little_when_their_noise_is_learned(sound):
    learned = fit(read(EXACT, stated=False))
    assert learned.noise.sd == pytest.approx(np.std(read(EXACT).values - EXACT.T.ravel()), rel=0.01)
    assert learned.noise.correlation_time == 0
    assert learned.theta.sd < 1.15 * sound.theta.sd


def test_offsets_and_correlation_are_learned_and_widen_the_interval(sound):
    rng = np.random.default_rng(0)
    errors = lfilter([np.sqrt(1 - 0.75**2)], [1, -0.75], rng.standard_normal((100, len(X))), axis=0)
    offsets = 0.1 * rng.standard_normal(len(X))
    result = fit(Observations.from_arrays(TIMES, X, EXACT + 0.02 * errors[50:] + offsets))
    assert result.noise.lag_one == pytest.approx(0.75, abs=0.1)
    assert result.noise.sd == pytest.approx(0.02, rel=0.2)
    assert result.noise.offset_sd == pytest.approx(oracles.rms(offsets), rel=0.2)
    assert oracles.rms(result.offsets - offsets) < 0.03
    assert sds_off(result) < 4
    assert result.theta.sd > 2 * sound.theta.sd
    assert result.trusted


def test_an_sd_column_is_honoured(sound):
    frame = read(EXACT).to_frame().assign(sd=0.02)
    wild = frame[::7].assign(t=frame.t[::7] - 0.01, u=50.0, sd=1e5)
    every = {name: np.r_[frame[name], wild[name]] for name in frame}
    result = fit(Observations.from_arrays(every["t"], every["x"], every["u"], sd=every["sd"]))
    assert result.theta.mean == pytest.approx(sound.theta.mean, abs=0.15 * sound.theta.sd)
    assert result.theta.sd == pytest.approx(sound.theta.sd, rel=0.05)


def test_unsure_positions_widen_the_interval_until_it_covers(sound):
    moved = X + 0.005 * np.random.default_rng(0).standard_normal(len(X))
    values = read(on_rod(x=moved)).values.reshape(len(X), -1).T
    result = fit(Observations.from_arrays(TIMES, X, values, noise=0.02, position_sd=0.005))
    assert sds_off(result) < 4
    assert result.theta.sd > 1.1 * sound.theta.sd
    assert result.trusted


@pytest.fixture(scope="module")
def from_data():
    return fit(read(EXACT, stated=False), INFERRED)


def test_initial_and_boundary_values_can_come_from_the_readings(from_data, sound):
    assert sds_off(from_data) < 4
    assert sound.theta.sd < from_data.theta.sd < 0.01
    assert from_data.trusted


def assert_same(result, other, unit=1.0):
    assert result.theta.mean / unit == pytest.approx(other.theta.mean, abs=0.02 * other.theta.sd)
    assert result.theta.sd / unit == pytest.approx(other.theta.sd, rel=0.01)
    assert result.warnings == other.warnings


UNITS = [(1e-5, 1e-3, 1e-9, 0, 0), (100, 1e5, 1e4, 273, 0), (1, 60, 1, 0, 1.7e9)]


@pytest.mark.parametrize(("L", "T", "U", "zero", "start"), UNITS)
def test_the_answer_is_the_same_in_other_units_and_from_another_start(L, T, U, zero, start, sound):
    problem = Problem(
        Domain.box([0, L]),
        initial=lambda x: zero + U * oracles.rod_u0(x / L),
        boundary=f"{zero} + {U}*(1 + 0.5*x/{L}*sin(pi*(t - {start})/{T}))",
        ambient=zero,
        start=start,
    )
    readings = read(zero + U * EXACT, 0.02 * U, x=L * X, times=start + T * TIMES)
    assert_same(fit(readings, problem), sound, L**2 / T)


@pytest.mark.parametrize(("L", "T", "U", "zero", "start"), UNITS)
def test_so_is_the_answer_when_inputs_and_noise_are_inferred(L, T, U, zero, start, from_data):
    domain = Domain.box([L * X[0], L * X[-1]])
    problem = Problem(domain, initial="data", boundary="data", ambient=zero)
    readings = read(zero + U * EXACT, 0.02 * U, False, L * X, start + T * TIMES)
    assert_same(fit(readings, problem), from_data, L**2 / T)


def test_the_order_of_rows_changes_nothing(sound):
    frame = read(EXACT).to_frame().sample(frac=1, random_state=0)
    assert fit(Observations.from_frame(frame, noise=0.02)).theta.mean == sound.theta.mean


def test_predictions_have_bands_that_hold_the_true_solution(sound):
    x, times = np.array([0.11, 0.5, 0.83]), np.array([0.9, 0.013, 0.4, 1.5])
    predicted = sound.predict(x, times, level=0.9)
    assert (np.abs(predicted.mean - on_rod(x=x, times=times)) / predicted.sd).max() < 4
    assert predicted.sd.max() < 0.01
    width = 2 * stats.norm.ppf(0.95) * predicted.sd
    assert predicted.upper - predicted.lower == pytest.approx(width, rel=0.15)
    assert sound.predict(x, [0]).mean[0] == pytest.approx(oracles.rod_u0([x]))


def test_predictions_from_inferred_inputs_hold_the_true_solution(from_data):
    x, times = np.array([X[0], 0.5, 0.83]), np.array([0.02, 0.4, 1.0])
    predicted = from_data.predict(x, times)
    assert (np.abs(predicted.mean - on_rod(x=x, times=times)) / predicted.sd).max() < 4
    with pytest.raises(InputError, match="after the last"):
        from_data.predict(x, [1.1])


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: fempde.fit(ROD, read(EXACT), method="nuts"), "method"),
        (lambda: fit(read(EXACT), ess=0), "ess"),
        (lambda: fit(read(EXACT), chains=1.5), "chains"),
        (lambda: fit(read(EXACT), seed=-1), "seed"),
        (lambda: fit(read(EXACT, x=X + 0.1)), "outside"),
        (lambda: fit(read(EXACT, x=np.c_[X, X])), "coordinate"),
        (lambda: fit(read(EXACT, times=TIMES - 0.5)), "before the initial state"),
        (lambda: fit(read(EXACT, times=2 * TIMES)), "after the horizon"),
        (lambda: fit(read(EXACT[:1], times=[0])), "no reading after"),
        (lambda: fit(read(EXACT[:2, :2], 1, False, X[:2], TIMES[:2])), "too few"),
        (lambda: fit(read(EXACT), prior=Prior(theta=0.1, absorption=1)), "nothing to infer"),
        (lambda: fit(read(EXACT), prior=Prior(absorption="x - 0.5")), "at least 0"),
        (lambda: fit(read(EXACT), prior=Prior(kind="rescaled", alpha=0.5)), "alpha > 0.5"),
        (lambda: Prior(theta=(1, 0.1)), "low < high"),
        (lambda: Prior(theta=-1), "positive"),
        (lambda: Prior(theta=stats.norm(1, 1)), "negative"),
        (lambda: Prior(f_min=np.inf), "f_min"),
        (lambda: Prior(length=np.nan), "length"),
        (lambda: fempde.information(INFERRED, theta=0.1, absorption=1), "horizon"),
        (lambda: fempde.simulate(ROD, Design.white_noise(1), theta=0, absorption=1), "positive"),
        (
            lambda: fempde.study(
                "x", ROD, Design.white_noise(1), theta=1, absorption=1, replicates=1
            ),
            "coverage",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
