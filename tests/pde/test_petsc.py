"""PETSc's solvers against CHOLMOD."""

import numpy as np
import pytest
from petsc4py import PETSc

from fempde import Domain, Problem
from fempde.pde import solvers
from fempde.pde.krylov import Krylov


def solve():
    cube = Domain.box([[0, 1]] * 3, cells=3, degree=2)
    problem = Problem(cube, initial="2 + x*y", boundary={"left": "2 + z*sin(3*t)"})
    solution = problem.solve(theta=0.1, absorption="1 + z")
    return solution.system._solver, solution([[0.3, 0.4, 0.5], [0.9, 0.1, 0.2]], [0.1, 1])


def test_a_large_problem_in_3d_gets_conjugate_gradients_unasked(monkeypatch):
    _, direct = solve()
    monkeypatch.setattr(solvers, "LARGEST_DIRECT_3D", 100)
    solver, iterated = solve()
    assert isinstance(solver, Krylov)
    assert solver._create().getType() == "cg"
    assert np.abs(iterated - direct).max() < 1e-8


def test_an_iteration_that_the_options_cut_short_is_a_failure(monkeypatch):
    asked = {"ksp_type": "cg", "pc_type": "none", "ksp_max_it": "2"}
    monkeypatch.setenv("PETSC_OPTIONS", "-ksp_type cg")
    options = PETSc.Options()  # PETSc read the variable when it started, so it is told directly
    for key, value in asked.items():
        options[key] = value
    try:
        with pytest.raises(solvers.SolverFailure):
            solve()
    finally:
        for key in asked:
            del options[key]
