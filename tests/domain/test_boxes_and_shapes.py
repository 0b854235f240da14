import basix
import numpy as np
import pytest
from dolfinx import fem
from dolfinx.mesh import create_rectangle
from mpi4py import MPI
from scipy import sparse
from scipy.sparse.linalg import spsolve

from fempde.domain.domain import Domain
from fempde.errors import InputError

BOUNDS = [[-1, 3], [0, 2], [5, 6]]


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize("refinements", [0, 1])
def test_each_side_of_a_box_has_its_name(dimension, refinements, facet_corners):
    mesh = Domain.box(BOUNDS[:dimension]).mesh(4)
    mesh = mesh.refined() if refinements else mesh
    assert mesh.measure == pytest.approx([4, 8, 8][dimension - 1])
    assert mesh.vertex_count == np.prod(np.array([4, 2, 1][:dimension]) * 2**refinements + 1)
    names = ["left", "right", "bottom", "top", "back", "front"][: 2 * dimension]
    for index, name in enumerate(names):
        axis, end = divmod(index, 2)
        assert (facet_corners(mesh, mesh.boundaries[name])[..., axis] == BOUNDS[axis][end]).all()
    assert sum(map(len, mesh.boundaries.values())) == len(mesh.exterior)


def test_a_rectangle_has_the_triangles_of_dolfinx():
    mesh = Domain.box([[0, 4], [0, 2]]).mesh(4)
    other = create_rectangle(MPI.COMM_SELF, [[0, 0], [4, 2]], [4, 2]).geometry
    theirs = other.x[other.dofmaps[0]][..., :2].round(9)
    assert sorted(mesh.points[mesh.cells].tolist()) == sorted(theirs.tolist())


def test_a_periodic_axis_has_three_cells_and_no_sides():
    mesh = Domain.box([[0, 10], [0, 1]], periodic=[False, True], cells=2).mesh()
    assert mesh.vertex_count == 3 * 3
    assert set(mesh.boundaries) == {"left", "right"}
    assert (len(mesh.refined().exterior), mesh.refined().vertex_count) == (12, 5 * 6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Domain.box([[1, 0]]), "first the lower"),
        (lambda: Domain.box([[0, np.nan]]), "finite"),
        (lambda: Domain.box([[0, 1]] * 4), "one to three axes"),
        (lambda: Domain.box([[0, 1], [0]]), "one to three axes"),
        (lambda: Domain.box([[0, 1]], periodic=[True, False]), "periodic must"),
        (lambda: Domain.box([[0, 1]], periodic="no"), "periodic must"),
        (lambda: Domain.box([[0, 1]], cells=2.5), "cells must"),
        (lambda: Domain.box([[0, 1]], degree=5), "from 1 to 4"),
        (lambda: Domain.box([[0, 1]] * 3, cells=200), "cells are more than the limit"),
        (lambda: Domain.box([[0, 1]] * 2, cells=3000), "18,000,000 cells are more"),
        (lambda: Domain.box([[0, 1]] * 3, cells=50, degree=4), "8,000,000 unknowns are more"),
        (lambda: Domain.box([[0, 1]], cells=10**400), "limit"),
        (lambda: Domain.shape("ball").mesh(1000), "limit"),
        (lambda: Domain.shape("disc"), "disk, ball"),
    ],
)
def test_a_bad_domain_is_refused_with_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.parametrize(
    ("name", "measure", "radii"),
    [("annulus", 0.75 * np.pi, {"inner": 0.5, "outer": 1}), ("ball", 4 * np.pi / 3, {"outer": 1})],
)
def test_curved_shapes_and_their_refinements_fill_the_shape(name, measure, radii, facet_corners):
    mesh = Domain.shape(name).mesh(4, order=3)
    assert mesh.measure == pytest.approx(measure, rel=1e-3)
    fine = mesh.refined()
    assert fine.measure == pytest.approx(mesh.measure, rel=1e-12)
    for boundary, radius in radii.items():
        corners = facet_corners(fine, fine.boundaries[boundary])
        assert np.linalg.norm(corners, axis=2) == pytest.approx(radius, rel=2e-3)
    assert sum(len(fine.boundaries[boundary]) for boundary in radii) == len(fine.exterior)


def test_the_lshape_is_three_quarters_of_a_square(exterior_measure):
    mesh = Domain.shape("lshape").mesh(4)
    assert mesh.measure == pytest.approx(3)
    assert exterior_measure(mesh, mesh.boundaries["inner"]) == pytest.approx(2)


def poisson_error(mesh):
    """The L2 error of cubic elements for -laplace(u) = f, with u = cos(pi r^2 / 2)."""
    distributed, rows = mesh.to_dolfinx(MPI.COMM_SELF)
    space = fem.functionspace(distributed, ("P", 3))
    reference, weights = basix.make_quadrature(basix.CellType.triangle, 10)
    table = space.element.basix_element.tabulate(1, reference)[..., 0]
    x, jacobian = mesh.map(reference, rows)
    weights, phase = weights * np.abs(np.linalg.det(jacobian)), np.pi / 2 * (x**2).sum(axis=2)
    gradients = np.einsum("dqi,cqdg->cqig", table[1:], np.linalg.inv(jacobian))
    local = np.einsum("cq,cqig,cqjg->cij", weights, gradients, gradients, optimize=True)
    dofs = space.dofmap.list
    places = (np.repeat(dofs, 10, axis=1).ravel(), np.tile(dofs, 10).ravel())
    stiffness = sparse.csr_array((local.ravel(), places))
    source = 2 * np.pi * (np.sin(phase) + phase * np.cos(phase))
    load = np.bincount(dofs.ravel(), ((weights * source) @ table[0]).ravel())
    free = np.linalg.norm(space.tabulate_dof_coordinates(), axis=1) < 1 - 1e-3
    u = np.zeros(len(load))
    u[free] = spsolve(stiffness[free][:, free], load[free])
    return np.sqrt((weights * (u[dofs] @ table[0].T - np.cos(phase)) ** 2).sum())


def test_cubic_elements_converge_at_fourth_order_on_the_disk():
    meshes = [Domain.shape("disk").mesh(cells, order=3) for cells in (8, 24)]
    coarse, fine = map(poisson_error, meshes)
    assert 2 * np.log(coarse / fine) / np.log(len(meshes[1].cells) / len(meshes[0].cells)) > 3.8
    assert fine < 3e-6
