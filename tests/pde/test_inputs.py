"""Every kind of boundary, source, field and domain, against a closed form."""

import numpy as np
import pytest
from dolfinx import fem, mesh
from mpi4py import MPI
from numpy import cos, exp, pi, sin
from oracles import SHARED, lattice, midpoints, needs_shared
from scipy.optimize import brentq

from fempde import Domain, Flux, InputError, Problem, Transfer

ROD = Domain.box([0, 1], cells=16, degree=4)
X, TIMES = np.linspace(0, 1, 23), np.array([0, 0.05, 0.5, 2.0])
T = TIMES[:, None]
MESHES = SHARED / "real" / "meshes"


def test_a_flux_enters_at_the_stated_rate():
    problem = Problem(ROD, initial="cosh(2*x)", boundary={"right": Flux("0.2*sinh(2)*exp(-0.6*t)")})
    u = problem.solve(D=0.1, absorption=1)
    assert u(X, TIMES) == pytest.approx(np.cosh(2 * X) * exp(-0.6 * T), abs=1e-6)


def test_transfer_and_absorption_both_lead_to_the_ambient_level():
    k = brentq(lambda k: 0.1 * k * np.tan(k) - 0.3, 0, 1.5)
    problem = Problem(
        ROD, initial=lambda x: 22 + cos(k * x[0]), boundary={"right": Transfer(0.3)}, ambient=22
    )
    u = problem.solve(theta=0.2, absorption=0.5)
    assert u(X, TIMES) - 22 == pytest.approx(cos(k * X) * exp(-(0.5 + 0.1 * k**2) * T), abs=1e-7)


@pytest.mark.parametrize("start", [0, -3.0, 1000.0])
def test_a_source_and_the_boundary_keep_the_clock_of_a_later_start(start):
    problem = Problem(
        ROD,
        initial=f"5 + x^2*sin({start})",
        boundary="5 + x^2*sin(t)",
        source="x^2*cos(t) + (2*x^2 - 0.2)*sin(t)",
        ambient=5,
        start=start,
    )
    u = problem.solve(theta=0.2, absorption=2)
    assert u(X, start + TIMES) == pytest.approx(5 + X**2 * sin(start + T), abs=1e-7)


def test_named_sides_each_keep_their_own_condition():
    """u = exp(x - t) cos y, with no flux through the side that is not named."""
    sides = {
        "left": "exp(-t)*cos(y)",
        "right": Flux("0.1*exp(1 - t)*cos(y)"),
        "top": Transfer(0.1 * np.tan(1)),
    }
    domain = Domain.box([[0, 1]] * 2, cells=6, degree=4)
    u = Problem(domain, initial="exp(x)*cos(y)", boundary=sides).solve(theta=0.2, absorption=1)
    x, y = lattice(X, 2).T
    assert u(lattice(X, 2), TIMES) == pytest.approx(exp(x - T) * cos(y), abs=1e-6)


def test_a_box_can_be_periodic_along_one_axis():
    domain = Domain.box([[0, 1], [0, 2]], periodic=[True, False], cells=16, degree=4)
    u = Problem(domain, initial="sin(2*pi*x + 1)*sin(pi*y)", boundary=0).solve(D=0.01, absorption=0)
    x, y = (points := lattice(X, 2) * [1, 2]).T
    exact = sin(2 * pi * x + 1) * sin(pi * y) * exp(-0.05 * pi**2 * T)
    assert u(points, TIMES) == pytest.approx(exact, abs=1e-4)


def masses(u):
    rule = u.space.interior
    return rule.evaluate(u.fields([1e-3, 0.1, 10])) @ rule.weights.ravel()


@pytest.mark.parametrize("periodic", [False, True])
def test_mass_is_conserved_without_absorption(periodic):
    domain = Domain.box([[0, 1]] * 2, periodic=periodic, cells=5, degree=2)
    u = Problem(domain, initial="1 + x*y^2").solve(theta=0.3, absorption=0)
    assert masses(u) == pytest.approx(7 / 6, rel=1e-8)


def test_a_flux_through_a_curved_boundary_adds_mass_by_its_length():
    problem = Problem(Domain.shape("disk", cells=12, degree=3), initial=0, boundary=Flux(0.5))
    u = problem.solve(theta=0.3, absorption=0)
    assert masses(u) == pytest.approx(pi * np.array([1e-3, 0.1, 10]), rel=1e-5)


@pytest.mark.parametrize(("length", "duration", "size"), [(1e-5, 1e-3, 1e-12), (1e4, 1e9, 1e8)])
def test_the_solution_is_the_same_in_any_units(length, duration, size):
    def solve(L, T, U):
        problem = Problem(
            Domain.box([[0, L], [0, L]], cells=5, degree=3),
            initial=f"{U}*(1 + sin(5*x/{L})*y/{L})",
            boundary={"left": f"{U}*cos(3*t/{T})", "top": Transfer(0.2 * L / T)},
            source=f"{U / T}*x/{L}",
        )
        u = problem.solve(theta=0.1 * L**2 / T, absorption=f"(1 + x/{L})/{T}")
        return u(L * lattice(midpoints(9), 2), T * TIMES) / U

    assert solve(length, duration, size) == pytest.approx(solve(1, 1, 1), abs=1e-7)


def dolfinx_square(cell):
    return mesh.create_unit_square(MPI.COMM_SELF, 3, 4, getattr(mesh.CellType, cell))


@pytest.mark.parametrize("kind", ["callable", "triangle", "quadrilateral"])
@pytest.mark.parametrize("own_mesh", [False, True])
def test_callables_and_dolfinx_functions_give_what_formulas_give(kind, own_mesh):
    fields = [lambda x: 1 + x[0] * x[1], lambda x: 2 - x[1] ** 2, lambda x: 1 + x[0] ** 2]
    square = dolfinx_square("triangle" if kind == "callable" else kind)
    if kind != "callable":
        space = fem.functionspace(square, ("Lagrange", 2))
        for index, field in enumerate(fields):
            fields[index] = fem.Function(space)
            fields[index].interpolate(field)
    box = Domain.box([[0, 1]] * 2, cells=5, degree=2)
    domain = Domain.from_dolfinx(square, degree=2) if own_mesh else box

    def solve(initial, f, g):
        u = Problem(domain, initial=initial, boundary=g).solve(theta=0.1, absorption=f)
        return u(lattice(X, 2), TIMES)

    assert solve(*fields) == pytest.approx(solve("1 + x*y", "2 - y^2", "1 + x^2"), abs=1e-9)


def test_a_callable_may_branch_on_time():
    def solve(g):
        return Problem(ROD, initial=0, boundary=g).solve(theta=0.1, absorption=1)(X, TIMES)

    branching = solve(lambda x, t: 1 + x[0] if t < 0.3 else 0.0)
    assert branching == pytest.approx(solve("(1 + x)*(t < 0.3)"), abs=1e-8)


def test_the_solution_as_a_dolfinx_function_has_its_values_at_the_nodes():
    u = Problem(ROD, initial="cos(pi*x)").solve(theta=0.2, absorption=1).function(0.5)
    x = u.function_space.tabulate_dof_coordinates()[:, 0]
    assert u.x.array == pytest.approx(cos(pi * x) * exp(-0.5 * (1 + 0.1 * pi**2)), abs=1e-7)


def sphere(folder):
    source = folder / "sphere.geo"
    source.write_text(
        'SetFactory("OpenCASCADE");\nSphere(1) = {0, 0, 0, 1};\nDelete { Volume{1}; }\n'
        "Mesh.MeshSizeMax = 0.25;\nMesh.ElementOrder = 2;\n"
    )
    return Domain.read(source, degree=3), 1e-3


def public_sphere(folder):
    return Domain.read(MESHES / "petsc_surfacesphere_bin.msh", degree=2), 0.03


@pytest.mark.parametrize("make", [sphere, pytest.param(public_sphere, marks=needs_shared)])
def test_harmonics_on_a_sphere_decay_at_their_rate(make, tmp_path):
    domain, mesh_error = make(tmp_path)
    points = domain.mesh().points[::7]
    for degree, harmonic in enumerate(["z", "x*y", "x*y*z"], 1):
        u = Problem(domain, initial=harmonic).solve(theta=0.2, absorption=0.5)
        early, late = u(points, [0.5, 1.5])
        rate = -np.log(early @ late / (early @ early)) - 0.5
        assert rate == pytest.approx(0.1 * degree * (degree + 1), rel=mesh_error)


@needs_shared
@pytest.mark.parametrize("name", sorted(path.name for path in MESHES.glob("*_*.*")))
def test_every_public_mesh_solves(name):
    domain = Domain.read(MESHES / name, degree=2)
    closed = not len(domain.mesh().exterior)
    exact = "exp(-2*t)" if closed else "exp(-2*t)*(1 + x)"
    problem = Problem(
        domain, initial=exact.replace("t", "0"), boundary="no-flux" if closed else exact
    )
    points = domain.mesh().points
    u = problem.solve(theta=0.1, absorption=2)(points, [0.5])[0]
    assert u == pytest.approx(exp(-1) * (1 + points[:, 0] * (not closed)), rel=1e-6, abs=1e-8)


@needs_shared
def test_a_public_periodic_mesh_conserves_mass():
    domain = Domain.read(MESHES / "firedrake_p2d_xy.msh", degree=1)
    u = Problem(domain, initial="1 + x").solve(theta=0.1, absorption=0)
    assert u.unknowns == 147
    assert masses(u) == pytest.approx(0.3 * (1 + domain.bounds[0].mean()), rel=1e-8)


@pytest.mark.parametrize(
    ("inputs", "parameters", "cause"),
    [
        ({}, {"theta": -1}, "theta must be a positive"),
        ({}, {"theta": np.nan}, "theta must be a positive"),
        ({}, {"D": 0.1}, "one of theta and D"),
        ({}, {"absorption": -100}, "lets u grow"),
        ({}, {"absorption": "1 + t"}, "absorption"),
        ({}, {"tolerance": 0}, "tolerance"),
        ({"initial": "sqrt(x - 0.5)"}, {}, "initial"),
        ({"initial": [1, 2]}, {}, "must be a number"),
        ({"initial": lambda x: x}, {}, "shape"),
        ({"initial": lambda x, y: x}, {}, "initial"),
        ({"initial": "data"}, {}, "must be given"),
        ({"boundary": "log(0.5 - t)"}, {}, "boundary"),
        ({"boundary": {"lefft": 1}}, {}, 'Did you mean "left"'),
        ({"boundary": Transfer(-1)}, {}, "at least 0"),
        ({"ambient": np.inf}, {}, "ambient"),
        ({"horizon": 1, "start": 2}, {}, "after the start"),
    ],
)
def test_bad_input_is_refused_with_its_cause(inputs, parameters, cause):
    with pytest.raises(InputError, match=cause):
        problem = Problem(ROD, **{"initial": 1} | inputs)
        problem.solve(**{"theta": 0.1, "absorption": 1} | parameters)(X, TIMES)


@pytest.mark.parametrize(
    ("points", "times", "cause"),
    [([1.2], [1], "outside"), ([0.5], [-1], "before the start"), ([0.5], [np.nan], "finite")],
)
def test_a_point_or_time_outside_the_problem_is_refused(points, times, cause):
    with pytest.raises(InputError, match=cause):
        Problem(ROD, initial=1).solve(theta=0.1, absorption=1)(points, times)
