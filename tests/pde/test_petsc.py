"""The solvers against each other and against dense algebra, and how they fail."""

from unittest.mock import Mock

import numpy as np
import pytest
from petsc4py import PETSc
from sksparse import cholmod

from fempde import Domain
from fempde.errors import InputError
from fempde.pde import solvers
from fempde.pde.krylov import Krylov
from fempde.pde.space import Space


@pytest.fixture(scope="module")
def space():
    return Space(Domain.box([[0, 1]] * 2).mesh(8), 2)


@pytest.fixture
def ask(monkeypatch):
    options, keys = PETSc.Options(), []

    def asked(text):
        monkeypatch.setenv("PETSC_OPTIONS", text)
        options.insertString(text)  # PETSc read the variable when it started
        keys.extend(word for word in text.split() if word.startswith("-"))

    yield asked
    for key in keys:
        del options[key]


def check(solver, space, entries, fixed):
    solve = solver.factorise(entries)
    loads = np.random.default_rng(0).random((3, space.size)) * ~fixed
    matrix = space.pattern.matrix(entries).toarray()
    assert solve(loads) @ matrix.T * ~fixed == pytest.approx(loads, abs=1e-8)
    assert solve(loads, True) @ matrix * ~fixed == pytest.approx(loads, abs=1e-8)
    assert solve(loads[:0]).shape == (0, space.size)


def test_a_large_problem_in_3d_gets_conjugate_gradients_unasked(monkeypatch):
    monkeypatch.setattr(solvers, "LARGEST_DIRECT_3D", 100)
    cube = Space(Domain.box([[0, 1]] * 3).mesh(3), 2)
    fixed = cube.nodes[:, 0] == 0
    solver = solvers.make_solver(cube, fixed)
    check(solver, cube, cube.mass + 0.01 * cube.stiffness(), fixed)
    solver.factorise(cube.mass)(np.ones((1, cube.size)))
    assert solver._lent[0][0].getType() == "cg"
    assert 2 < solver._lent[0][0].getIterationNumber() < 50


@pytest.mark.parametrize("degree", [2, 3])
def test_iterations_do_not_grow_with_the_mesh_even_where_diffusion_is_all(degree):
    def iterations(cells):
        cube = Space(Domain.box([[0, 1]] * 3, periodic=[False, False, True]).mesh(cells), degree)
        fixed = cube.nodes[:, 0] == 0
        solver = Krylov(cube, fixed, iterative=True)
        found = solver.factorise(cube.mass + cube.stiffness())(np.ones((1, cube.size)) * ~fixed)
        assert not found[:, fixed].any()
        with pytest.raises(solvers.SolverFailure):
            solver.factorise(np.full_like(cube.mass, np.inf))
        return solver._lent[0][0].getIterationNumber()

    assert iterations(9) < 1.3 * iterations(3)  # with the diagonal alone, three times


@pytest.mark.parametrize(
    "options",
    [
        "-pc_type gamg",
        "-pc_type icc",
        "-pc_type hypre",
        "-pc_type lu",
        "-ksp_type minres",
    ],
)
def test_any_preconditioner_gives_the_solution(space, ask, options):
    ask(options)
    fixed = space.nodes[:, 0] == 0
    check(solvers.make_solver(space, fixed), space, space.mass + 0.01 * space.stiffness(), fixed)


@pytest.mark.parametrize("kind", ["SuperLU", "MUMPS", "GMRES"])
def test_a_matrix_that_is_not_symmetric_is_solved_both_ways(space, kind):
    entries = space.mass * (1 + 0.2 * np.random.default_rng(0).random(len(space.mass)))
    fixed = space.nodes[:, 0] == 0
    if kind == "SuperLU":
        solver = solvers.make_solver(space, fixed, symmetric=False)
    else:
        solver = Krylov(space, fixed, iterative=kind == "GMRES", symmetric=False)
    check(solver, space, entries, fixed)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-pc_type none -ksp_max_it 2", "did not converge"),
        ("-ksp_type cg -pc_type none -ksp_norm_type none -ksp_max_it 2", "did not converge"),
        ("-ksp_type preonly -pc_type jacobi", "once"),
        ("-pc_type nonesuch", "cannot use.*nonesuch"),
    ],
)
def test_options_that_give_no_solution_are_an_error_and_no_zero_likelihood(
    space, ask, options, cause
):
    ask(options)
    solver = solvers.make_solver(space, np.zeros(space.size, bool))
    with pytest.raises(InputError, match=f"PETSC_OPTIONS=.*{cause}"):
        solver.factorise(space.mass)(np.ones((1, space.size)))


def test_only_a_fault_of_the_matrix_is_a_solver_failure(space):
    solver = solvers.make_solver(space, np.zeros(space.size, bool))
    with pytest.raises(solvers.SolverFailure):
        solver.factorise(-space.mass)
    solver._analysis = Mock()
    solver._analysis.copy().factorize.side_effect = cholmod.CholmodOutOfMemoryError
    with pytest.raises(MemoryError, match="coarser mesh"):
        solver.factorise(space.mass)
