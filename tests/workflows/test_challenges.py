"""Each challenge finds the fault that it looks for, and passes readings that lack it."""

from dataclasses import replace

import instruments
import numpy as np
import pytest
from instruments import bleach, flash, quench, rod
from workflows.experiments import ROD, on_rod, read

import fempde
from fempde import Domain, Prior, Problem


def outcomes(result):
    return {each.name: each.outcome for each in result.challenges}


def exact_sensors(case, **stated):
    return replace(case, readings=replace(case.readings, **stated))


def leaking(rng):
    """A flash whose faces lose heat, which the problem does not know."""
    case = instruments.open_flash(rng)
    return replace(flash(rng, absorption=0.0), readings=case.readings, truth={"D": 4.0})


def as_table(case):
    """Without its camera, so that nothing says that it is a bleach."""
    return replace(case, readings=replace(case.readings, camera=None), truth={"D": case.truth["D"]})


def steady(f, **prior):
    return instruments.Case(ROD, read(on_rod(f)), {"D": 0.05}, Prior(**prior))


STATED = {"stated": True}
FAULTS = {
    ("flow", "included"): lambda rng: rod(rng, peclet=0.2, **STATED),
    ("flow", "doubt"): lambda rng: rod(rng, peclet=2),
    ("D by place", "included"): lambda rng: rod(rng, contrast=0.05, **STATED),
    ("D by place", "doubt"): lambda rng: instruments.soil(rng, two_layers=False),
    ("D by direction", "doubt"): lambda rng: bleach(rng, along=2, absorption="constant"),
    ("radial geometry", "doubt"): lambda rng: quench(rng, radial=False),
    ("size of source", "included"): lambda rng: exact_sensors(rod(rng, source=0.1), gain_sd=0),
    ("size of source", "doubt"): lambda rng: rod(rng, source=1.0),
    ("size of boundary.left.flux", "included"): lambda rng: flash(rng, stated=1.05),
    ("leaking walls", "included"): leaking,
    ("larger gains", "doubt"): lambda rng: exact_sensors(rod(rng, gains=0.03, **STATED), gain_sd=0),
    ("larger lags", "doubt"): lambda rng: exact_sensors(rod(rng, lags=4), lag_sd=0),
    ("larger positions", "included"): lambda rng: exact_sensors(
        rod(rng, positions=2e-3, **STATED), position_sd=1e-4
    ),
    ("immobile", "included"): lambda rng: as_table(bleach(rng, immobile=0.2, absorption=0.0)),
    ("form of f", "doubt"): lambda rng: steady(instruments.bump, absorption="constant"),
    ("constant f", "doubt"): lambda rng: steady(lambda x: -0.2 + 0 * x[0]),
    ("prior", "doubt"): lambda rng: steady(instruments.bump, amplitude=0.01),
}


SLOW = {("size of source", "doubt"), ("size of boundary.left.flux", "included")}
SLOW |= {("constant f", "doubt")}


@pytest.mark.parametrize(
    ("name", "outcome"),
    [pytest.param(*each, marks=[pytest.mark.slow] * (each in SLOW)) for each in FAULTS],
)
def test_a_fault_is_included_or_named_among_at_most_two(name, outcome):
    case = FAULTS[name, outcome](np.random.default_rng(0))
    result = case.fit()
    if name == "immobile":
        assert result.parameters[name].mean == pytest.approx(0.2, abs=0.04)
    else:
        assert outcomes(result)[name] == outcome
    assert len(result.doubts) <= 2
    assert result.trusted == (outcome == "included")
    if result.trusted:
        assert abs(result.D.mean - case.truth["D"]) < 4 * result.D.sd


def test_the_line_that_a_doubt_gives_for_layers_has_their_edge():
    (doubt, *_) = instruments.soil(np.random.default_rng(0), two_layers=False).fit().doubts
    edge = float(doubt.split("where(x < ")[1].split(",")[0])
    assert edge == pytest.approx(0.17, abs=0.06)


@pytest.mark.parametrize(
    "sound",
    [
        rod,
        lambda rng: rod(rng, source=0.0),
        lambda rng: exact_sensors(rod(rng, **STATED), gain_sd=0, lag_sd=0, position_sd=1e-4),
        lambda rng: as_table(bleach(rng, absorption=0.0)),
        lambda rng: steady(lambda x: 1 + 0 * x[0], absorption="constant"),
        lambda rng: steady(instruments.bump, amplitude=0.7),
    ],
)
def test_sound_readings_raise_no_doubt(sound):
    result = sound(np.random.default_rng(0)).fit()
    assert result.doubts == ()
    assert "doubt" not in outcomes(result).values()


def test_unsure_positions_do_not_silence_the_doubt_about_layers():
    case = instruments.soil(np.random.default_rng(0), two_layers=False)
    assert not exact_sensors(case, position_sd=0.005).fit().trusted


def test_unknowns_that_the_readings_cannot_separate_are_named_together():
    unknowns = {"a": (0.3, 3), "b": (0.3, 3)}
    initial = "1 + a*b*(sin(pi*x)^2*(2 + cos(3*pi*x)))"
    problem = Problem(Domain.box([0, 1]), initial=initial, boundary=1, unknowns=unknowns, horizon=1)
    design = fempde.Design.grid(6, 20, noise=0.01)
    readings = fempde.simulate(problem, design, D=0.05, absorption=1, unknowns={"a": 1, "b": 1})
    result = fempde.fit(problem, readings, prior=Prior(absorption=1), method="laplace")
    assert "cannot separate a, b" in result.doubts[0].replace("'", "")
