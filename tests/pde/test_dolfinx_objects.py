"""Functions, expressions and boundary conditions of dolfinx going in, and coming out."""

import basix.ufl
import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI
from numpy import cos, exp, pi, sin

from fempde import Domain, InputError, Problem
from fempde.pde.fields import as_field

POINTS = np.random.default_rng(0).random((200, 3))
TIMES = np.array([0.1, 1.0])


def square(cell="triangle", dtype=np.float64):
    return mesh.create_unit_square(MPI.COMM_SELF, 4, 3, mesh.CellType[cell], dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("cell", ["triangle", "quadrilateral", "hexahedron"])
def test_a_function_that_jumps_between_cells_keeps_its_values(cell, dtype):
    if cell == "hexahedron":
        cells = mesh.create_unit_cube(MPI.COMM_SELF, 4, 2, 2, mesh.CellType[cell], dtype=dtype)
    else:
        cells = square(cell, dtype)
    function = fem.Function(fem.functionspace(cells, ("DG", 1)), dtype=dtype)
    function.interpolate(lambda x: x[0] - 2 * x[1])
    right = mesh.locate_entities(cells, cells.topology.dim, lambda x: x[0] > 0.49)
    function.interpolate(lambda x: 5 + x[1], right)
    x, y = POINTS.T[:2]
    found = as_field(function, "f")(POINTS[:, : cells.topology.dim])
    assert found == pytest.approx(np.where(x > 0.5, 5 + y, x - 2 * y), abs=1e-5)


@pytest.mark.parametrize("cell", ["triangle", "quadrilateral"])
def test_a_function_on_curved_cells_keeps_its_values(cell):
    nodes = fem.functionspace(
        square(cell), basix.ufl.element("P", cell, 3, basix.LagrangeVariant.equispaced)
    )
    x, y, _ = nodes.tabulate_dof_coordinates().T
    bent = np.c_[x + 0.1 * sin(pi * x) * sin(2 * pi * y), y + 0.1 * sin(pi * y) * cos(3 * x)]
    element = basix.ufl.element("P", cell, 3, basix.LagrangeVariant.equispaced, shape=(2,))
    cells = mesh.create_mesh(MPI.COMM_SELF, nodes.dofmap.list.astype(np.int64), element, bent)
    function = fem.Function(fem.functionspace(cells, ("P", 3)))
    function.interpolate(lambda x: 20 + x[0] - 3 * x[1])
    assert as_field(function, "f")(POINTS[:, :2]) == pytest.approx(
        20 + POINTS @ [1, -3, 0], abs=1e-9
    )


def test_expressions_constants_and_dirichlet_conditions_give_what_formulas_give():
    cells = square()
    space, x = fem.functionspace(cells, ("P", 2)), ufl.SpatialCoordinate(cells)
    g = fem.Function(space)
    g.interpolate(lambda x: 1 + x[1] ** 2)
    left, top = (
        fem.locate_dofs_geometrical(space, lambda x, k=k: np.isclose(x[k], k)) for k in (0, 1)
    )
    domain = Domain.from_dolfinx(cells, degree=2)
    objects = Problem(
        domain,
        initial=fem.Expression(g * ufl.cos(3 * x[0]), np.zeros((1, 2))),
        boundary=[fem.dirichletbc(g, left), fem.dirichletbc(2.0, top, space)],
        diffusivity=ufl.conditional(x[0] < 0.5, 0.1, 0.3),
        velocity=fem.Constant(cells, (0.2, -0.1)),
        source=fem.Constant(cells, 0.7),
    ).solve(absorption=g)
    formulas = Problem(
        Domain.from_dolfinx(cells, sides(cells), degree=2),
        initial="(1 + y^2)*cos(3*x)",
        boundary={1: "1 + y^2", 2: 2},
        diffusivity="where(x < 0.5, 0.1, 0.3)",
        velocity=[0.2, -0.1],
        source=0.7,
    ).solve(absorption="1 + y^2")
    assert objects(POINTS[:, :2], TIMES) == pytest.approx(formulas(POINTS[:, :2], TIMES), abs=1e-8)
    with pytest.raises(InputError, match="dofs that are not on the boundary"):
        Problem(domain, initial=1, boundary=fem.dirichletbc(g, np.arange(40, dtype=np.int32)))
    with pytest.raises(InputError, match="initial must be a scalar"):
        Problem(domain, initial=x)


def sides(cells):
    found = [
        mesh.locate_entities_boundary(cells, 1, lambda x, k=k: np.isclose(x[k], k)) for k in (0, 1)
    ]
    tags = np.repeat(np.int32([1, 2]), [len(each) for each in found])
    order = np.argsort(facets := np.concatenate(found))
    return mesh.meshtags(cells, 1, facets[order], tags[order])


def test_a_solution_comes_out_on_any_mesh_and_with_its_matrices():
    domain = Domain.box([[0, 1]] * 2, cells=5, degree=4)
    u = Problem(domain, initial="cos(pi*x)").solve(D=0.1, absorption=2)
    rate, space = 2 + 0.1 * pi**2, fem.functionspace(square("quadrilateral"), ("P", 2))
    exact = cos(pi * space.tabulate_dof_coordinates()[:, 0]) * exp(-0.5 * rate)
    assert u.function(0.5, space).x.array == pytest.approx(exact, abs=1e-5)
    state = (function := u.function(0.5)).x.petsc_vec
    mass, operator = (state.dot(matrix @ state) for matrix in u.matrices())
    assert function.function_space is u.space.function_space
    assert (mass, operator) == pytest.approx((exp(-rate) / 2, rate * exp(-rate) / 2), rel=1e-6)
