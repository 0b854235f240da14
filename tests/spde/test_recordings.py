"""Estimates from tables and image stacks, which are made here without finite elements."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats
from spde.monte_carlo import assert_covers, covers
from spde.paths import difference_path, filmed, readings, spectral_path

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.runtime.ranks import generator
from fempde.spde import Design, HeatEquation, Scheme, Simulator, measure
from fempde.workflows.spde.diffusivity import Analysis, recorded_diffusivity

THETA, SIGMA, DT, DESIGN = 0.1, 0.5, 4e-4, Design(0.08, 5)


@cache
def line(loss=0, cells=200, substeps=1):
    return spectral_path(generator(0), THETA, SIGMA, cells, DT / substeps, 2000 * substeps, loss)


def table(values):
    return readings(values, DT)


def assert_found(result, widest=0.1):
    assert result.trusted, result.doubts
    assert len(result.estimates) == 3
    for each in result.estimates.values():
        assert abs(each.value - THETA) < 3 * each.sd < 3 * widest * THETA


@pytest.mark.parametrize("loss", [0, 200])
def test_a_loss_is_fitted_and_a_stated_one_narrows_the_interval(loss):
    fitted = recorded_diffusivity(table(line(loss)), DESIGN)
    stated = recorded_diffusivity(table(line(loss)), DESIGN, reaction=f"-{loss}*u")
    assert_found(fitted)
    assert_found(stated)
    value, low, high = fitted.fit.nuisance()["loss"]
    assert abs(value - loss) < 0.75 * (high - low) < 100
    assert stated.best.sd < fitted.best.sd
    assert fitted.best.sigma == pytest.approx(SIGMA, rel=0.04)


def test_a_strongly_nonlinear_reaction_is_allowed_for():
    def cubic(u):
        return 600 * (u - u * u * u)

    path = spectral_path(generator(0), THETA, 3, 160, DT / 4, 4000, reaction=cubic)[::2]
    linear = measure(table(line(200)), DESIGN)
    for stated in (None, cubic):
        result = recorded_diffusivity(readings(path, DT / 2), Design(0.05, 9), reaction=stated)
        assert_found(result, 0.2)
        assert result.measurements.nonlinearity > 5 * linear.nonlinearity


@pytest.mark.parametrize(("noise", "exposure"), [(0.3, 0), (0, 0.4), (0.1, 1)])
def test_noise_and_exposure_are_fitted_or_stated(noise, exposure):
    film = filmed(generator(1), line(50, substeps=5), 5, exposure, noise)
    assert_found(recorded_diffusivity(table(film), DESIGN))
    sd = noise * film.std() / np.hypot(1, noise)
    stated = {"noise": sd, "exposure": exposure * DT, "reaction": "-50*u"}
    assert_found(recorded_diffusivity(table(film), DESIGN, **stated))


def test_the_estimates_do_not_depend_on_the_units():
    film = filmed(generator(1), line(200), noise=0.1)
    times, x = DT * np.arange(len(film)), np.arange(1, 200) / 200
    found = recorded_diffusivity(Observations.from_arrays(times, x, film), DESIGN)
    rescaled = Observations.from_arrays(1e6 * times, 1e-5 * x, 1e4 * film + 3e5)
    for name, each in recorded_diffusivity(rescaled, Design(8e-7, 5)).estimates.items():
        assert 1e16 * each.value == pytest.approx(found.estimates[name].value, rel=1e-3)
        assert 1e16 * each.sd == pytest.approx(found.estimates[name].sd, rel=1e-2)


def test_an_image_stack_with_a_loss_and_an_uneven_background_gives_the_diffusivity():
    stack = spectral_path(generator(0), THETA, SIGMA, 64, 2e-3, 700, loss=30, dimension=2)
    observations = readings(stack + 1000 + 300 * np.sin(0.3 * np.arange(63)), 2e-3)
    assert_found(recorded_diffusivity(observations, Design(0.22, 4)), 0.2)


def test_a_varying_diffusivity_is_found_beside_a_loss_and_is_doubted_as_a_constant():
    def truth(x):
        return THETA * (1 + 0.6 * np.sin(2 * np.pi * x))

    path = difference_path(generator(0), truth, SIGMA, 120, DT, 2000, lambda u: -100 * u, 6)
    observations, design = table(filmed(generator(1), path, noise=0.05)), Design(0.06, 8)
    result = recorded_diffusivity(observations, design, Analysis(varying=True))
    local, smooth = result.by_location, result.profile
    errors = np.log(local.values / truth(local.points[:, 0]))
    assert result.trusted
    assert stats.chi2.sf(errors @ np.linalg.solve(local.log_covariance, errors), 8) > 0.003
    assert covers(smooth.band(generator(2), 0.997), truth(smooth.points[:, 0])).all()
    assert "disagree" in recorded_diffusivity(observations, design).doubts[-1]


def test_coarse_pixels_are_refused_with_a_spacing_that_is_then_accepted():
    def augmented(cells):
        known = {"reaction": 0, "noise": 0, "exposure": 0}
        analysis = Analysis(["augmented"])
        return recorded_diffusivity(table(line(cells=cells)), DESIGN, analysis, **known).best

    with pytest.raises(InputError, match=r"too coarse.*needs a spacing of (\S+) or") as refusal:
        augmented(96)
    needed = float(str(refusal.value).split("spacing of ")[1].split()[0])
    found = augmented(int(1.05 / needed))
    assert abs(found.value - THETA) < 3 * found.sd


@pytest.mark.parametrize(
    ("stated", "doubt"),
    [
        ({"analysis": Analysis(sigma=0.6)}, "sigma is stated as 0.6"),
        ({"reaction": 0}, "loss rate is stated as 0,"),
        ({"noise": 0.2}, "noise is stated as 0.2"),
    ],
)
def test_a_statement_that_the_readings_contradict_is_doubted(stated, doubt):
    assert doubt in " ".join(recorded_diffusivity(table(line(200)), DESIGN, **stated).doubts)


def test_long_implicit_steps_are_doubted_until_they_are_named():
    equation = HeatEquation(Domain.box([0, 1], cells=200), THETA, SIGMA, 2000 * DT)
    path = Simulator(equation, scheme=Scheme(DT, 1.0, lumped=True)).run(generator(0), 2001)
    observations = Observations.from_arrays(path.times, path.space.nodes, path.snapshots)
    assert "implicitness = 1" in " ".join(recorded_diffusivity(observations, DESIGN).doubts)
    assert_found(recorded_diffusivity(observations, DESIGN, implicitness=1.0))


def test_a_flow_is_doubted():
    carried = np.array([np.roll(frame, 2 * step) for step, frame in enumerate(line(200))])
    assert "spectrum is not that" in recorded_diffusivity(table(carried), DESIGN).doubts[0]


@pytest.mark.slow
def test_the_intervals_cover_with_a_loss_noise_and_an_exposure():
    hits, trusted = [], []
    for replicate in range(100):
        rng = generator(0, replicate)
        path = spectral_path(rng, THETA, SIGMA, 128, DT / 4, 2400, loss=100)
        result = recorded_diffusivity(table(filmed(rng, path, 4, 0.75, 0.1)), DESIGN)
        hits.append([covers(each.interval(), THETA) for each in result.estimates.values()])
        trusted.append(result.trusted)
    for column in (*np.transpose(hits), trusted):
        assert_covers(column)


def test_readings_that_are_no_complete_grid_are_refused():
    values, design = line(cells=256)[:50].copy(), Design(0.08, 5)
    whole = table(values)
    with pytest.raises(InputError, match="equally spaced"):
        measure(replace(whole, times=whole.times**2), design)
    with pytest.raises(InputError, match="regular grid"):
        measure(replace(whole, sensors=whole.sensors**1.1), design)
    with pytest.raises(InputError, match=r"too coarse for delta = 0\.01"):
        measure(whole, Design(0.01))
    with pytest.raises(InputError, match="never changes"):
        recorded_diffusivity(table(np.zeros_like(values)), design)
    for missing in ((7, 128), (slice(None), 128)):
        values[missing] = np.nan
        with pytest.raises(InputError, match=r"location 3.*masked or missing"):
            measure(table(values), design)
