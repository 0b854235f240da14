"""The simulators behind the coverage tables agree with the reference ones."""

import runpy

import apparatus
import instruments
import numpy as np
import pytest
from oracles import SHARED, needs_shared

pytestmark = needs_shared


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(SHARED / "reference" / "experiments.py"))


def test_a_layered_rod_with_a_flow(reference):
    def layers(x):
        return np.where(x < 0.145, 1e-4, 1.3e-4)

    times, given = np.arange(300.0), (0.29, layers, 1e-3, instruments._left, instruments._right)
    x, u = apparatus.rod(times, *given, velocity=4e-4)
    assert u == pytest.approx(reference["rod"](times, x, *given, 4e-4, 580), abs=1e-3)


def test_a_flash_and_a_quench(reference):
    times, radii = np.arange(1, 101) / 100, np.array([0, 0.3, 0.8])
    for name, given in (("flash", (2, 4, 2.3, 5e-4, 0.1, 0.25)), ("quench", (radii, 1, 1))):
        assert getattr(apparatus, name)(times, *given) == pytest.approx(
            reference[name](times, *given)
        )


def test_a_bleached_cell(reference):
    given, options = (20, 0.5, 0.25, 4, 1.5), {"immobile": 0.1, "along": 1.4}
    for own, other in zip(
        apparatus.bleach(*given, **options), reference["bleach"](*given, **options)
    ):
        assert own == pytest.approx(other, abs=1e-12)
