"""These also hold on several ranks: the last test runs them so."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from dolfinx import fem
from dolfinx import mesh as meshes
from mpi4py import MPI

from fempde.domain.domain import Domain
from fempde.errors import InputError

WORLD = MPI.COMM_WORLD


@pytest.mark.parametrize("name", ["annulus", "ball"])
def test_reference_points_mean_the_same_to_dolfinx(name, rng):
    mesh = Domain.shape(name).mesh(4, order=3)
    distributed, rows = mesh.to_dolfinx(WORLD)
    assert sorted(np.concatenate(WORLD.allgather(rows))) == list(range(len(mesh.cells)))
    reference = rng.dirichlet(np.ones(mesh.dimension + 1), size=len(rows))[:, 1:]
    x = np.pad(mesh.map_each(rows, reference)[0], ((0, 0), (0, 3 - mesh.dimension)))
    for degree in (1, 2, 3, 4):
        space = fem.functionspace(distributed, ("P", degree))
        u = fem.Function(space)
        u.x.array[:] = rng.normal(size=len(u.x.array))
        values = space.element.basix_element.tabulate(0, reference)[0, ..., 0]
        expected = u.eval(x, np.arange(len(rows)))[:, 0]
        assert (values * u.x.array[space.dofmap.list]).sum(axis=1) == pytest.approx(
            expected, abs=1e-6
        )


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_a_periodic_function_is_continuous_on_the_torus(dimension):
    torus = Domain.box([[0, 1]] * dimension, periodic=True).mesh(3)
    distributed, rows = torus.to_dolfinx(WORLD)
    space = fem.functionspace(distributed, ("P", 3))
    assert space.dofmap.index_map.size_global == 9**dimension
    u = fem.Function(space)
    u.interpolate(lambda x: np.sin(2 * np.pi * (x[0] + 2 * x[1] + 3 * x[2])))
    u.x.scatter_forward()
    x = torus.map(space.element.interpolation_points, rows)[0]
    expected = np.sin(2 * np.pi * x @ [1, 2, 3][:dimension])
    assert u.x.array[space.dofmap.list] == pytest.approx(expected, abs=1e-12)

    again = Domain.from_dolfinx(distributed).mesh()
    assert (again.vertex_count, len(again.exterior)) == (3**dimension, 0)
    assert len(again.points) == 4**dimension


def test_a_rank_may_have_no_cells():
    distributed, _ = Domain.box([[0, 1]]).mesh(1).to_dolfinx(WORLD)
    assert fem.functionspace(distributed, ("P", 2)).dofmap.index_map.size_global == 3


def test_a_torus_of_two_cells_a_side_never_reaches_dolfinx():
    box = Domain.box([[0, 2], [0, 2]]).mesh(2)
    with pytest.raises(InputError, match="too coarse"):
        replace(box, joined=(box.points % 2 @ [1, 3]).astype(int)).to_dolfinx(WORLD)


@pytest.mark.parametrize("kind", ["tetrahedron", "hexahedron"])
def test_a_users_mesh_keeps_its_tags_and_comes_back(kind, facet_corners, exterior_measure):
    own = meshes.create_unit_cube(WORLD, 2, 3, 2, meshes.CellType[kind])
    top = meshes.locate_entities_boundary(own, 2, lambda x: np.isclose(x[1], 1))
    left = meshes.locate_entities_boundary(own, 2, lambda x: np.isclose(x[0], 0))
    values = np.repeat(np.int32([7, 1]), [len(top), len(left)])
    tags = meshes.meshtags(own, 2, np.r_[top, left][::-1].copy(), values[::-1].copy())  # unsorted
    mesh = Domain.from_dolfinx(own, tags).mesh()
    assert (mesh.measure, exterior_measure(mesh)) == pytest.approx((1, 6))
    assert exterior_measure(mesh, mesh.boundaries["7"]) == pytest.approx(1)
    assert facet_corners(mesh, mesh.boundaries["7"])[..., 1] == pytest.approx(1)
    for comm in (WORLD, MPI.COMM_SELF):
        distributed, rows = mesh.to_dolfinx(comm)
        assert (distributed is own) == (kind == "tetrahedron" and comm.size == WORLD.size)
        x = distributed.geometry.x[distributed.geometry.dofmaps[0][: len(rows)]]
        assert x == pytest.approx(mesh.points[mesh.cells[rows]])


@pytest.mark.skipif(WORLD.size > 1, reason="slow when ranks share a core")
@pytest.mark.slow
def test_communicators_are_given_back():
    torus = Domain.box([[0, 1]], periodic=True).mesh(3)
    for _ in range(2100):  # MPICH has 2,048
        torus.to_dolfinx(WORLD)


@pytest.mark.skipif(WORLD.size > 1, reason="already on several ranks")
def test_all_this_holds_on_two_ranks():
    command = ["mpirun", "-n", "2", sys.executable, "-m", "pytest", "-xq", "-pno:cacheprovider"]
    chosen = [__file__, "-k", "continuous or no_cells or tetrahedron"]
    run = subprocess.run(command + chosen, capture_output=True, text=True, timeout=200)
    assert run.returncode == 0, run.stdout + run.stderr
