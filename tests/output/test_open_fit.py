"""What others can do with a saved fit: cross-validate it, and predict from it."""

from dataclasses import replace

import h5py
import instruments
import numpy as np
import pytest
from scipy.stats import lognorm, norm

from fempde import Design, Domain, Observations, Prior, Problem, fit, load, simulate
from fempde.errors import InputError
from fempde.results.base import Result

TIMES, NOISE = np.linspace(0.05, 1, 20), 0.01


@pytest.fixture(autouse=True)
def without_reports(monkeypatch):
    monkeypatch.setattr(Result, "has_report", False)


def exact(t, x):
    """For D = 0.05, f = 1 and an ambient level of 0.5."""
    return 0.5 + np.exp(-t) * (1 + np.cos(np.pi * x) * np.exp(-0.05 * np.pi**2 * t))


def readings(sensors, times=TIMES):
    x = np.linspace(0.02, 0.98, sensors)
    y = exact(times[:, None], x) + NOISE * np.random.default_rng(0).normal(
        size=(len(times), sensors)
    )
    ideal = dict.fromkeys(("gain_sd", "lag_sd", "position_sd"), 0)
    return Observations.from_arrays(times, x, y, noise=NOISE, **ideal)


def cosine(data, initial="1.5 + cos(pi*x)"):
    unknowns = {"level": lognorm(0.5, scale=0.4)}
    problem = Problem(Domain.box([0, 1]), initial=initial, ambient="level", unknowns=unknowns)
    return fit(problem, data, prior=Prior(absorption="constant"), method="laplace", ess=400)


@pytest.fixture(scope="module")
def fitted():
    return cosine(readings(6, np.linspace(0.005, 1, 200)))


def test_a_loaded_fit_predicts_as_it_did_and_can_be_saved_again(fitted, tmp_path):
    x, t = np.array([0.1, 0.55]), np.array([0.4, 1.5])
    loaded = load(load(fitted.save(tmp_path / "a")).save(tmp_path / "b"))
    before, after = fitted.predict(x, t), loaded.predict(x, t)
    assert after.lower == pytest.approx(before.lower, abs=1e-9)
    assert (abs(after.mean - exact(t[:, None], x)) < 4 * after.sd + 1e-9).all()


def test_a_stored_model_that_has_changed_is_refused(fitted, tmp_path):
    with h5py.File(fitted.save(tmp_path) / "posterior.nc", "r+") as file:
        record = file["predictor"].attrs["record"]
        file["predictor"].attrs["record"] = record.replace("cos(pi*x)", "cos(2*pi*x)")
    with pytest.raises(InputError, match="no longer gives the values"):
        load(tmp_path).predict([0.5], [0.5])


@pytest.mark.slow
def test_a_fit_with_a_callable_loads_and_says_why_it_cannot_predict(tmp_path):
    result = cosine(readings(4), lambda x: 1.5 + np.cos(np.pi * x[0]))
    with pytest.raises(InputError, match="initial is code"):
        load(result.save(tmp_path)).predict([0.5], [0.5])


def assert_blocks_are_normal_densities(result):
    """A draw's misfit exceeds the mode's by half a chi-square in the few fitted numbers."""
    data, (values, block) = result.observations, vars(result.pointwise).values()
    shown = result.fitted + result.offsets[data.sensor_index]
    at_mode = np.bincount(block, norm.logpdf(data.values, shown, NOISE))
    assert 100 <= len(at_mode) <= 1000
    assert values.mean(axis=(0, 1)) == pytest.approx(at_mode, abs=0.2)
    assert 0.5 < at_mode.sum() - values.sum(axis=-1).mean() < 5


def test_the_log_likelihood_of_a_block_is_that_of_its_readings(fitted):
    assert_blocks_are_normal_densities(fitted)


@pytest.mark.slow
@pytest.mark.parametrize(("sensors", "frames"), [(700, 60), (30, 20), (3, 20_000)])
def test_so_it_is_for_many_sensors_and_long_records_with_gaps(sensors, frames):
    frame = (
        readings(sensors, np.linspace(0.01, 1, frames)).to_frame().sample(frac=0.9, random_state=0)
    )
    ideal = dict.fromkeys(("gain_sd", "lag_sd", "position_sd"), 0)
    assert_blocks_are_normal_densities(cosine(Observations.from_frame(frame, noise=NOISE, **ideal)))


@pytest.mark.slow
def test_a_prediction_allows_for_what_the_fit_did(tmp_path):
    """The heater is stated 8% too strong, which the fit takes up without a doubt."""
    result = instruments.rod(np.random.default_rng(0), source=0.08).fit()
    assert any(c.name == "size of source" and c.outcome == "included" for c in result.challenges)
    truth = instruments.ROOM + instruments.heated(heater=0.05)([0.1, 0.15])[:, [600, 2000]].T
    found = load(result.save(tmp_path)).predict([0.1, 0.15], [600, 2000])
    assert (abs(found.mean - truth) < 4 * found.sd).all()
    assert found.sd.max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(("truth", "varies"), [("1 + 0.5*sin(2*pi*x)", True), (1.0, False)])
def test_loo_prefers_a_field_only_if_the_truth_varies(tmp_path, truth, varies):
    import arviz

    problem = Problem(Domain.box([0, 1]), initial="2 + cos(pi*x) + cos(3*pi*x)", horizon=1)
    design = Design.grid(np.linspace(0.02, 0.98, 25), TIMES, noise=0.1)
    data, trees = replace(simulate(problem, design, D=0.02, absorption=truth), noise=0.1), {}
    for form in ("field", "constant"):
        # The largest of many estimates of k is noisy, and takes many draws to settle.
        method = "hmc" if form == "constant" and not varies else "laplace"
        result = fit(problem, data, prior=Prior(absorption=form), method=method, ess=4000)
        trees[form] = arviz.from_netcdf(result.save(tmp_path / form) / "posterior.nc")
    loo = {form: arviz.loo(tree, pointwise=True) for form, tree in trees.items()}
    # A model that is far off is rightly flagged for the readings that it cannot meet.
    assert all(loo[form].pareto_k.max() < 0.7 for form in ("field", "constant")[: 2 - varies])
    gains = (loo["field"].elpd_i - loo["constant"].elpd_i).values
    assert (gains.sum() > 2 * gains.std() * np.sqrt(len(gains))) == varies
    if varies:
        assert arviz.compare(trees).index[0] == "field"
        return
    assert trees["constant"].sample_stats["diverging"].dtype == bool
    assert arviz.bfmi(trees["constant"])["energy"].min() > 0.3
    arviz.plot_energy(trees["constant"], backend="none")
    arviz.diagnose(trees["constant"])
