import numpy as np
import pytest
from cli.launch import launch
from mpi4py import MPI
from pde import on_ranks


@pytest.fixture(scope="module")
def serial():
    return {name: on_ranks.findings(name, MPI.COMM_SELF) for name in on_ranks.PROBLEMS}


@pytest.mark.parametrize("ranks", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_solutions_gradients_and_information_do_not_depend_on_the_ranks(ranks, serial, tmp_path):
    """On three ranks, one of the meshes has fewer cells than that."""
    done = launch("-m", "mpi4py", on_ranks.__file__, tmp_path, ranks=ranks, timeout=100)
    assert done.returncode == 0, done.stderr
    for rank in range(ranks):
        with np.load(tmp_path / f"{rank}.npz") as spread:
            for name, found in serial.items():
                for key, value in found.items():
                    error = np.abs(spread[f"{name} {key}"] - value).max() / np.abs(value).max()
                    assert error < 1e-8, f"{name} {key}"
