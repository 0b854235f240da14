"""The activator and inhibitor, against values from an independent implementation."""

import numpy as np
import pytest
from spde.monte_carlo import assert_mean

from fempde.errors import InputError
from fempde.runtime.ranks import generator
from fempde.spde import Meinhardt, Membrane
from fempde.workflows.spde.meinhardt import activator_diffusivity, meinhardt_study


def test_without_noise_the_cell_repolarises_on_time_and_ends_with_three_peaks():
    model = Meinhardt(activator_noise=0)
    assert model.uniform_state == pytest.approx(2.4904, abs=1e-4)
    membrane = Membrane(model)
    times, fronts = membrane.repolarisation([generator(0)], 300)
    assert (times[0], fronts[0]) == (pytest.approx(52.3, abs=0.3), 1)
    *_, last = membrane.activator([generator(0)], 300)
    assert np.sum((last > np.roll(last, 1)) & (last > np.roll(last, -1))) == 3


def test_a_small_cell_does_not_repolarise():
    membrane = Membrane(Meinhardt(activator_noise=0, length=2 * np.pi))
    assert membrane.repolarisation([generator(0)], 300)[0] == [np.inf]


def test_fronts_are_counted_in_the_new_half_only():
    membrane = Membrane(Meinhardt())
    bumps = np.exp(-((membrane.positions - np.array([[2], [7], [13]])) ** 2))
    assert membrane.fronts(np.cumsum(bumps, axis=0)).tolist() == [0, 1, 2]


def test_a_run_does_not_depend_on_the_others_in_its_batch():
    membrane = Membrane(Meinhardt(inhibitor_noise=0.02))
    *_, together = membrane.activator([generator(0, 0), generator(0, 1)], 3)
    *_, alone = membrane.activator([generator(0, 1)], 3)
    assert np.array_equal(together[1], alone[0])
    assert not np.allclose(together[0], alone[0], atol=0.01)


def test_a_negative_rate_is_refused():
    with pytest.raises(InputError, match="activator_decay must be a positive number"):
        Meinhardt(activator_decay=-1)


@pytest.mark.slow
def test_noise_hastens_repolarisation_and_splits_the_front():
    result = meinhardt_study(noise_levels=(0.002, 0.02, 0.05, 0.1))
    print(result)
    for times, median in zip(result.times[1:], (50, 45, 37), strict=True):
        # Both medians are of 200 runs, and the table's is rounded.
        below = np.mean(times < median - 0.5), np.mean(times < median + 0.5)
        assert below[0] - 0.15 < 0.5 < below[1] + 0.15
    assert np.all(np.diff(result.quartiles[1]) < 0)
    assert np.all(result.splitting[1:] - result.splitting[0] > 3 * np.sqrt(0.5 / 200))


@pytest.mark.slow
def test_the_activator_alone_gives_its_diffusivity():
    model = Meinhardt()
    found = [activator_diffusivity(model, generator(0, k)) for k in range(30)]
    errors = np.array([(each.value - model.activator_diffusivity) / each.sd for each in found])
    assert_mean(errors, 0, "error over sd")
    assert_mean(errors**2, 1, "its square")
