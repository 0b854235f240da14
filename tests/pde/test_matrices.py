"""Matrices against dolfinx's compiled forms, and Laplace modes against their known spectra."""

import numpy as np
import pytest
import ufl
from dolfinx import fem
from scipy.special import jnp_zeros

from fempde import Domain
from fempde.pde.modes import laplace_modes
from fempde.pde.space import Space


@pytest.mark.parametrize(
    ("domain", "degree", "tolerance"),
    [
        (Domain.box([0.5, 2], cells=5), 4, 1e-12),
        (Domain.box([[0, 1], [0, 2]], cells=4), 3, 1e-12),
        (Domain.box([[0, 1], [0, 2], [0, 1]], cells=3), 3, 1e-12),
        (Domain.shape("disk", cells=6), 2, 1e-4),  # no quadrature is exact on curved cells
    ],
    ids=["interval", "rectangle", "box", "disk"],
)
def test_matrices_equal_the_forms_that_dolfinx_assembles(domain, degree, tolerance):
    space = Space(domain.mesh(), degree)
    u, v = ufl.TrialFunction(space.function_space), ufl.TestFunction(space.function_space)
    facets = space.facet_integrators(space.mesh.exterior)
    on_boundary = sum(rule.mass(1 + rule.points[:, 0] ** 2) for rule in facets)
    x = ufl.SpatialCoordinate(space.function_space.mesh)
    for entries, form in [
        (space.mass, u * v * ufl.dx),
        (space.stiffness(), ufl.inner(ufl.grad(u), ufl.grad(v)) * ufl.dx),
        (on_boundary, (1 + x[0] ** 2) * u * v * ufl.ds),
    ]:
        assembled = fem.assemble_matrix(fem.form(form)).to_dense()
        difference = space.pattern.matrix(entries).toarray() - assembled
        assert np.abs(difference).max() < tolerance * np.abs(assembled).max()


def box_spectrum(first, second):
    return np.sort(np.add.outer(first**2, second**2).ravel())


K = np.pi * np.arange(12)
DISK = np.sort([0, *(z**2 for m in range(-9, 10) for z in jnp_zeros(abs(m), 4))])


@pytest.mark.parametrize(
    ("domain", "spectrum"),
    [
        (Domain.box([[1, 2], [0, 3]]), box_spectrum(K, K / 3)),
        (Domain.box([[0, 1]] * 2, periodic=True), box_spectrum(*[2 * np.r_[K, K[1:]]] * 2)),
        (Domain.box([[0, 1]] * 2, periodic=[False, True]), box_spectrum(K, 2 * np.r_[K, K[1:]])),
        (Domain.shape("disk"), DISK),
    ],
    ids=["rectangle", "torus", "cylinder", "disk"],
)
def test_laplace_modes_are_orthonormal_eigenfunctions_cut_between_clusters(domain, spectrum):
    modes, space = laplace_modes(domain, 14), Space(domain.mesh(12), 4)
    count, table = len(modes.eigenvalues), modes(space.nodes)
    assert count >= 14
    assert spectrum[count] > 1.001 * spectrum[count - 1]
    assert modes.eigenvalues == pytest.approx(spectrum[:count], rel=0.02, abs=1e-9)
    assert table[0] == pytest.approx(1)
    mass, stiffness = (
        table @ space.pattern.matrix(entries) @ table.T / space.mass.sum()
        for entries in (space.mass, space.stiffness())
    )
    assert mass == pytest.approx(np.eye(count), abs=0.01)
    assert stiffness == pytest.approx(np.diag(spectrum[:count]), abs=0.02 * spectrum[count])


@pytest.mark.parametrize("domain", [Domain.box([[0, 1]] * 2, periodic=True), Domain.shape("disk")])
def test_a_field_is_unchanged_when_it_is_carried_to_more_modes(domain):
    few, many, rng = laplace_modes(domain, 14), laplace_modes(domain, 40), np.random.default_rng(0)
    coefficients, points = rng.standard_normal(len(few.eigenvalues)), 0.7 * rng.random((50, 2))
    before = coefficients @ few(points)
    assert many.carry(coefficients, few) @ many(points) == pytest.approx(
        before, abs=0.05 * np.abs(before).max()
    )
