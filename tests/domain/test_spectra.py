import numpy as np
import pytest

from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh
from fempde.pde.modes import laplace_modes

K = np.pi * np.arange(12)


def spectrum(*wavenumbers):
    return np.sort(np.add.outer(*np.square(wavenumbers)).ravel())


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_fine_mesh_has_the_spectrum_of_its_rectangle(unit):
    mesh = Domain.box([[0, unit], [0, 1.3 * unit]]).mesh(70)
    modes = laplace_modes(Domain("own", 2, mesh.bounds, supplied=mesh), 30)
    assert unit**2 * modes.eigenvalues[:30] == pytest.approx(spectrum(K, K / 1.3)[:30], rel=0.015)
    x = np.random.default_rng(0).random((50, 2))
    expected = np.sqrt(2) * np.abs(np.cos(np.pi * x[:, 1] / 1.3))
    assert np.abs(modes(unit * x)[1]) == pytest.approx(expected, abs=0.002)


def test_no_mode_reaches_across_a_narrow_gap():
    one = Domain.box([[0, 1], [0, 1]]).mesh(40)
    points = np.vstack([one.points, one.points * [1.3, 1] + [1.001, 0]])
    mesh = Mesh(points, np.vstack([one.cells, one.cells + len(one.points)]), 2)
    modes = laplace_modes(Domain("own", 2, mesh.bounds, supplied=mesh), 20)
    expected = np.sort(np.r_[spectrum(K, K), spectrum(K / 1.3, K)])
    assert modes.eigenvalues[:20] == pytest.approx(expected[:20], rel=0.015)
