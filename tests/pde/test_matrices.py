"""Matrices against integrals of polynomials, and Laplace modes against their known spectra."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from scipy.special import jnp_zeros

from fempde import Domain
from fempde.pde.modes import laplace_modes
from fempde.pde.space import Space, highest_of


@pytest.mark.parametrize(
    ("domain", "degree", "tolerance"),
    [
        (Domain.box([0.5, 2], cells=5), 4, 1e-12),
        (Domain.box([[0, 1], [0, 2]], cells=4), 3, 1e-12),
        (Domain.box([[0, 1], [0, 2], [0, 1]], cells=3), 3, 1e-12),
        (Domain.shape("disk", cells=6), 2, 1e-12),
    ],
    ids=["interval", "rectangle", "box", "disk"],
)
def test_assembled_terms_integrate_polynomials(domain, degree, tolerance):
    space = Space(domain.mesh(), degree)
    cells, facets = space.interior, space.facet_rule(space.mesh.exterior)
    x, ones = space.nodes[:, 0], np.ones(space.size)
    volumes, a = cells.weights.ravel(), 1 + cells.points[:, 0] ** 2
    along, h = np.eye(space.mesh.dimension)[0], 2 + np.sign(np.sin(9 * facets.points.sum(axis=1)))
    for entries, left, expected in [
        (space.assemble("mass", a), x, volumes @ (a * cells.points[:, 0] ** 2)),
        (space.stiffness(a), x, volumes @ a),
        (space.assemble("advection", a, 3 * along), ones, 3 * volumes @ a),
        (
            space.assemble_on("transfer", h, facets),
            x,
            facets.weights @ (h * facets.points[:, 0] ** 2),
        ),
    ]:
        assert left @ space.pattern.multiply(entries, x) == pytest.approx(expected, rel=tolerance)
    assert cells.mass(a) == pytest.approx(space.assemble("mass", a), abs=1e-13)


def test_one_of_any_number_of_ranks_speaks_for_each_dof():
    ranks = 128
    seen = np.random.default_rng(0).random((ranks, 300)) < 0.02
    seen[[3, 51, 99], 0], sums, barrier = True, np.zeros(seen.shape), Barrier(ranks)

    def run(rank):
        def summed(part):
            sums[rank] = part
            barrier.wait()
            whole = sums.sum(axis=0)
            barrier.wait()
            return whole

        return highest_of(seen[rank], rank, ranks, summed)

    with ThreadPoolExecutor(ranks) as pool:
        speaks = np.array(list(pool.map(run, range(ranks))))
    assert (speaks <= seen).all()
    assert (speaks.sum(axis=0) == seen.any(axis=0)).all()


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
