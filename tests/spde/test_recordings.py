"""Estimates from tables and image stacks, which are made here without finite elements."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import fft, signal

from fempde.errors import InputError
from fempde.inputs.observations import Observations
from fempde.runtime.ranks import generator
from fempde.spde import Design, measure
from fempde.workflows.spde.diffusivity import Analysis, recorded_diffusivity

THETA, SIGMA, DT = 0.1, 0.5, 4e-4


@cache
def sine_series(pixels, frames, dimension=1, dt=DT):
    """A stationary path on the unit box, exact in time, at the pixels' centres."""
    numbers = np.indices([pixels] * dimension).reshape(dimension, -1) + 1
    rates, random = THETA * np.pi**2 * (numbers**2).sum(axis=0), generator(0)
    modes = random.standard_normal((len(rates), frames)) * SIGMA / np.sqrt(2 * rates)[:, None]
    for mode, kept in zip(modes, np.exp(-rates * dt)):
        mode[1:] *= np.sqrt(1 - kept**2)
        mode[:] = signal.lfilter([1], [1, -kept], mode)
    modes = modes.T.reshape(frames, *[pixels] * dimension)
    return fft.idstn(modes, 2, axes=range(1, dimension + 1), norm="ortho") * pixels ** (
        dimension / 2
    )


def table(values, dt=DT):
    x = (np.arange(values.shape[1]) + 0.5) / values.shape[1]
    return Observations.from_arrays(dt * np.arange(len(values)), x, values)


def assert_found(result, methods=3):
    assert result.trusted, result.doubts
    assert len(result.estimates) == methods
    for each in result.estimates.values():
        assert abs(each.value - THETA) < 3 * each.sd < 0.25 * THETA


def test_a_table_gives_the_diffusivity_and_sigma():
    result = recorded_diffusivity(table(sine_series(256, 2000)), Design(0.08, 5))
    assert_found(result)
    assert result.estimates["efficient"].sigma == pytest.approx(SIGMA, rel=0.03)


def test_an_image_stack_with_an_uneven_background_gives_the_diffusivity():
    background = 1000 + 300 * np.sin(0.3 * np.arange(64))
    stack = sine_series(64, 1200, 2, 3e-3) + background
    observations = Observations.from_images(stack, pixel_size=1 / 64, frame_interval=3e-3)
    result = recorded_diffusivity(observations, Design(0.24, 4))
    assert_found(result)
    assert "steady pattern" in result.notes[0]


def test_coarse_pixels_are_refused_with_a_spacing_that_is_then_accepted():
    with pytest.raises(InputError, match=r"too coarse.*needs a spacing of (\S+) or") as refusal:
        recorded_diffusivity(table(sine_series(96, 2000)), Design(0.08, 5), Analysis(["augmented"]))
    needed = float(str(refusal.value).split("spacing of ")[1].split()[0])
    finer = table(sine_series(int(1.05 / needed), 2000))
    assert_found(recorded_diffusivity(finer, Design(0.08, 5), Analysis(["augmented"])), 1)


@pytest.mark.parametrize(
    ("noise", "sigma", "doubt"),
    [(0.08, None, "spectrum is not that of the model"), (0, 0.6, "sigma is stated as 0.6")],
)
def test_a_wrong_model_is_doubted(noise, sigma, doubt):
    values = sine_series(256, 2000) + noise * generator(1).standard_normal((2000, 256))
    result = recorded_diffusivity(table(values), Design(0.08, 5), Analysis(sigma=sigma))
    assert doubt in " ".join(result.doubts)


def test_readings_that_are_no_complete_grid_are_refused():
    values, design = sine_series(256, 2000)[:50].copy(), Design(0.08, 5)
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
