import numpy as np
import pytest
from cli.launch import launch
from mpi4py import MPI
from pde import on_ranks


@pytest.fixture(scope="module")
def serial():
    return {name: on_ranks.findings(name, MPI.COMM_SELF) for name in on_ranks.NAMES}


@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        (2, ""),
        pytest.param(3, "", marks=pytest.mark.slow),
        pytest.param(2, "-ksp_type preonly", marks=pytest.mark.slow, id="MUMPS"),
    ],
)
def test_solutions_gradients_and_information_do_not_depend_on_the_ranks(
    ranks, options, serial, tmp_path, monkeypatch
):
    """On three ranks, one of the meshes has fewer cells than that."""
    monkeypatch.setenv("PETSC_OPTIONS", options)
    done = launch("-m", "mpi4py", on_ranks.__file__, tmp_path, ranks=ranks, timeout=100)
    assert done.returncode == 0, done.stderr
    for rank in range(ranks):
        with np.load(tmp_path / f"{rank}.npz") as spread:
            for name in on_ranks.names_for(ranks):
                for key, value in serial[name].items():
                    error = np.abs(spread[f"{name} {key}"] - value).max() / np.abs(value).max()
                    assert error < 1e-8, f"{name} {key}"


FACTORISE_OFTEN = """
import resource
import numpy as np
from mpi4py import MPI
from fempde import Domain
from fempde.pde.solvers import make_solver
from fempde.pde.space import Space

space = Space(Domain.box([[0, 1]] * 2).mesh(60), 2, MPI.COMM_WORLD)
solver, peaks = make_solver(space, np.zeros(space.size, bool)), []
for _ in range(60):
    solver.factorise(space.mass)(np.ones((1, space.size)))
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
assert peaks[-1] - peaks[9] < 20_000, peaks  # kB; each factor has about 3,000

cube = Space(Domain.box([[0, 1]] * 3).mesh(3), 2, MPI.COMM_WORLD)
entries = cube.mass + cube.assemble("advection", 0.05, [1, 2, 3]) + 0.01 * cube.stiffness()
solve = make_solver(cube, np.zeros(cube.size, bool), symmetric=False).factorise(entries)
fields = np.cos(cube.nodes.T)
assert np.allclose(solve(cube.pattern.multiply(entries, fields)), fields)
assert np.allclose(solve(cube.pattern.multiply_transposed(entries, fields), True), fields)
"""


def test_factors_on_two_ranks_are_freed_and_solve_both_ways():
    done = launch("-m", "mpi4py", "-c", FACTORISE_OFTEN, ranks=2, timeout=100)
    assert done.returncode == 0, done.stderr


TWO_LEVELS = """
import numpy as np
from mpi4py import MPI
from fempde import Domain
from fempde.pde.krylov import Krylov
from fempde.pde.space import Space

def iterations(cells, comm):
    space = Space(Domain.box([[0, 1]] * 3).mesh(cells), 2, comm)
    entries, fields = space.mass + 0.1 * space.stiffness(), np.cos(space.nodes.T)
    solver = Krylov(space, np.zeros(space.size, bool), iterative=True)
    assert np.allclose(solver.factorise(entries)(space.pattern.multiply(entries, fields)), fields)
    return solver._lent[0][0].getIterationNumber()

iterations(1, MPI.COMM_WORLD)
assert iterations(8, MPI.COMM_WORLD) <= iterations(8, MPI.COMM_SELF) + 3
"""


def test_two_ranks_need_no_more_iterations_than_one():
    done = launch("-m", "mpi4py", "-c", TWO_LEVELS, ranks=2, timeout=100)
    assert done.returncode == 0, done.stderr


COLLECT_APART = """
import gc
import numpy as np
from mpi4py import MPI
from fempde import Domain
from fempde.pde.krylov import Krylov
from fempde.pde.space import Space

gc.disable()
space = Space(Domain.box([[0, 1]] * 3).mesh(3), 2, MPI.COMM_WORLD)
fields, free = np.cos(space.nodes.T), np.zeros(space.size, bool)
for turn in range(8):
    if turn % 4 == 0:
        solver = Krylov(space, free, iterative=False)
    cycle = [solver, solver.factorise((1 + turn) * space.mass)]
    cycle.append(cycle)
    if turn % 2 == space.comm.rank:
        gc.collect()
    assert np.allclose(cycle[1](space.pattern.multiply(space.mass, fields)), fields / (1 + turn))
"""


def test_ranks_that_collect_their_garbage_at_different_times_do_not_hang():
    done = launch("-m", "mpi4py", "-c", COLLECT_APART, ranks=2, timeout=60)
    assert done.returncode == 0, done.stderr
