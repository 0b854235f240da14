"""Run under mpirun: spreads each mesh over all the ranks, and saves what every rank found."""

import sys

import numpy as np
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


if __name__ == "__main__":
    world = MPI.COMM_WORLD
    every = {f"{name} {k}": v for name in PROBLEMS for k, v in findings(name, world).items()}
    np.savez(f"{sys.argv[1]}/{world.rank}.npz", **every)
