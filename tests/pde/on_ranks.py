"""Run under mpirun: spreads each mesh over all the ranks, and saves what every rank found."""

import sys

import numpy as np
import ufl
from dolfinx import fem, la, mesh
from mpi4py import MPI

import fempde
from fempde import Domain, Flux, Job, Observations, Problem, Transfer

SIDES = {"left": "1 + y*sin(3*t)", "bottom": 1, "right": Flux("y*t"), "top": Transfer(0.3)}
PROBLEMS = {
    "dirichlet": (Domain.box([[0, 1]] * 2, cells=5, degree=3), "1 + x*sin(3*t)"),
    "mixed": (Domain.box([[0, 1]] * 2, cells=4, degree=2), SIDES),
    "torus": (Domain.box([[0, 1]] * 2, periodic=True, cells=5, degree=3), "no-flux"),
    "two cells": (Domain.box([0, 1], cells=2, degree=4), {"left": "1 + t", "right": Flux(1)}),
}


def findings(name, comm):
    if name in OTHERS:
        return OTHERS[name](comm)
    domain, boundary = PROBLEMS[name]
    problem = Problem(domain, initial="2 + cos(2*pi*x)", boundary=boundary, horizon=1)
    truth = {"theta": 0.1, "absorption": "1 + 0.5*sin(2*pi*x)"}
    rng, times = np.random.default_rng(0), [0, 0.1, 1]
    points = rng.random((7, domain.dimension))
    u = problem.solve(**truth, comm=comm)
    adjoint = u.adjoint(Observations.from_arrays(times, points, rng.standard_normal((3, 7))))
    changes = {"dtheta": 1, "dabsorption": "x", "dinitial": "x^2", "dboundary": "x + t"}
    found = {
        "solution": u(points, times),
        "tangent": u.tangent(**changes)(points, times),
        "gradient": np.array([adjoint.dot(**{key: changes[key]}) for key in changes]),
    }
    if name in ("dirichlet", "torus"):
        known = fempde.information(problem, **truth, job=Job(comm, ranks_per_chain=comm.size))
        found["ordinary"], found["efficient"] = known.ordinary, known.efficient
    return found


def with_unknowns(comm):
    """A flow, layers, and formulas that factor and that do not. Some ranks lack some facets."""
    sides = {"left": "b*sin(3*t) + y", "right": Transfer("a*y", flux="exp(-a*t*y)")}
    problem = Problem(
        Domain.box([[1, 2], [0, 0.5]], cells=4, degree=2),
        initial="exp(-a*x)",
        boundary=sides,
        ambient="b",
        diffusivity=["where(x < 1.3, D, a)", "D"],
        capacity="x",
        velocity=["b", 0],
        geometry="cylinder",
        unknowns={"a": (0.1, 1), "b": (-1, 1)},
    )
    points, times = np.array([[1.1, 0.2], [1.9, 0.4]]), [0, 0.1, 1]
    u = problem.solve(D=0.1, absorption=-0.5, unknowns={"a": 0.3, "b": 0.2}, comm=comm)
    adjoint = u.adjoint(Observations.from_arrays(times, points, np.ones((3, 2))))
    return {
        "solution": u(points, times),
        "tangent": u.tangent(dunknowns={"a": 1, "b": 2})(points, times),
        "gradient": np.array([*adjoint.parameters.values()]),
        "matrices": np.array([each.norm() for each in u.matrices()]),
    }


def few_cells_with_unknowns(comm):
    """On three ranks, one has no cell."""
    problem = Problem(
        Domain.box([0, 1], cells=2, degree=4),
        initial="a*x",
        boundary={"left": "a*t", "right": Transfer("a", flux="a")},
        diffusivity="D*exp(a*x)",
        source="sin(a*x - t)",
        capacity="1 + x",
        unknowns={"a": (0.1, 1)},
    )
    u = problem.solve(D=0.1, absorption="x", unknowns={"a": 0.3}, comm=comm)
    adjoint = u.adjoint(Observations.from_arrays([0.5, 1], [0.2, 0.9], np.ones((2, 2))))
    return {"solution": u([0.2], [1]), "gradient": np.array([*adjoint.parameters.values()])}


def from_dolfinx(comm):
    square = mesh.create_unit_square(comm, 4, 3, mesh.CellType.quadrilateral)
    space, x = fem.functionspace(square, ("P", 2)), ufl.SpatialCoordinate(square)
    dofs = fem.locate_dofs_geometrical(space, lambda x: np.isclose(x[0], 0))
    problem = Problem(
        Domain.from_dolfinx(square, degree=2),
        initial=2 + ufl.sin(x[0]),
        boundary=fem.dirichletbc(2.0, dofs, space),
    )
    u = problem.solve(D=0.1, comm=comm)
    return {"solution": u([0.7, 0.3], [0.5]), "function": la.norm(u.function(0.5, space).x)}


OTHERS = {"unknowns": with_unknowns, "few cells": few_cells_with_unknowns, "dolfinx": from_dolfinx}
NAMES = [*PROBLEMS, *OTHERS]


def names_for(ranks):
    """A flow needs MUMPS, which crawls where there are more ranks than cores."""
    return [name for name in NAMES if ranks == 2 or name != "unknowns"]


if __name__ == "__main__":
    world = MPI.COMM_WORLD
    every = {
        f"{name} {k}": v for name in names_for(world.size) for k, v in findings(name, world).items()
    }
    np.savez(f"{sys.argv[1]}/{world.rank}.npz", **every)
