import numpy as np
import pytest
from mpi4py import MPI

import fempde


def test_a_problem_outlives_the_communicators_that_it_was_solved_on():
    problem = fempde.Problem(fempde.Domain.box([0, 1], cells=4, degree=1), initial=1.0)
    for _ in range(3):  # MPI gives each the handle of the last
        comm = MPI.COMM_WORLD.Dup()
        u = problem.solve(theta=0.1, absorption=1.0, comm=comm)
        assert u([[0.5]], [1.0]) == pytest.approx(np.exp(-1), rel=1e-6)
        comm.Free()
