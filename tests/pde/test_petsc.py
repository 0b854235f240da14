"""PETSc's solvers against CHOLMOD."""

import numpy as np
import pytest
from petsc4py import PETSc

from fempde import Domain, Problem
from fempde.pde import solvers
from fempde.pde.krylov import Krylov
from fempde.pde.space import Space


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


@pytest.mark.parametrize("kind", ["SuperLU", "MUMPS", "GMRES"])
def test_a_matrix_that_is_not_symmetric_is_solved_both_ways(kind):
    space, rng = Space(Domain.box([[0, 1]] * 2).mesh(4), 2), np.random.default_rng(0)
    entries = space.mass * (1 + 0.2 * rng.random(len(space.mass)))
    fixed = space.nodes[:, 0] == 0
    if kind == "SuperLU":
        solver = solvers.make_solver(space, fixed, symmetric=False)
    else:
        solver = Krylov(space, fixed, iterative=kind == "GMRES", symmetric=False)
    solve, loads = solver.factorise(entries), rng.random((3, space.size)) * ~fixed
    matrix = space.pattern.matrix(entries).toarray()
    assert solve(loads) @ matrix.T * ~fixed == pytest.approx(loads, abs=1e-8)
    assert solve(loads, True) @ matrix * ~fixed == pytest.approx(loads, abs=1e-8)
