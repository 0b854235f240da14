from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import ConvexHull, Delaunay

from fempde.domain.domain import Domain
from fempde.domain.mesh import Mesh
from fempde.errors import InputError


def moved(mesh, points, **options):
    """The points of the mesh that `points` are located at."""
    cells, reference = mesh.locate(points, **options)
    assert reference.min() > -1e-9
    assert reference.sum(axis=1).max() < 1 + 1e-9
    return mesh.map_each(cells, reference)[0]


def directions(rng, count, dimension):
    x = rng.normal(size=(count, dimension))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def straightened(mesh):
    return replace(mesh, cells=mesh.vertices, order=1)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e6, 0), (1, 1e6)])
@pytest.mark.parametrize("dimension", [2, 3])
def test_cells_are_those_of_qhull_in_any_units(dimension, scale, offset, rng):
    triangulation = Delaunay(rng.random((200, dimension)))
    x = 0.2 + 0.6 * rng.random((1000, dimension))
    mesh = Mesh(triangulation.points * scale + offset, triangulation.simplices, dimension)
    for points in (x, x[:3]):
        assert (mesh.locate(points * scale + offset)[0] == triangulation.find_simplex(points)).all()


@pytest.mark.parametrize(("dimension", "cells"), [(1, 500), (2, 80), (3, 8)])
def test_points_are_found_on_a_graded_and_stretched_mesh(dimension, cells, rng):
    box, stretch = Domain.box([[0, 1]] * dimension).mesh(cells), [1, 1e-4, 1e2][:dimension]
    x = rng.random((3000, dimension)) ** 4 * stretch
    mesh = replace(box, points=box.points**4 * stretch)
    assert moved(mesh, x) / stretch == pytest.approx(x / stretch, abs=1e-8)


@pytest.mark.parametrize("name", ["annulus", "ball"])
def test_locating_inverts_the_map_of_curved_cells(name, rng):
    mesh = Domain.shape(name).mesh(4, order=3)
    cells = rng.integers(len(mesh.cells), size=3000)
    reference = rng.dirichlet(np.ones(mesh.dimension + 1), size=3000)[:, 1:]
    found = mesh.locate(mesh.map_each(cells, reference)[0])
    assert (found[0] == cells).all()
    assert found[1] == pytest.approx(reference, abs=1e-10)


@pytest.mark.parametrize("name", ["annulus", "ball"])
@pytest.mark.parametrize("change", [lambda m: m, straightened, lambda m: straightened(m).refined()])
def test_the_true_boundary_is_snapped_and_points_beyond_are_not(name, change, rng):
    mesh = change(Domain.shape(name).mesh(4, order=3))
    x = directions(rng, 500, mesh.dimension)
    assert moved(mesh, x) == pytest.approx(x, abs=0.1 if mesh.order == 1 else 2e-3)
    with pytest.raises(InputError, match="500 of 500 points"):
        mesh.locate((1.25 if mesh.order == 1 else 1.08) * x)


def test_a_point_in_a_hole_is_named_by_its_row():
    mesh = Domain.shape("annulus").mesh(4, order=3)
    for each in (mesh, straightened(mesh)):
        with pytest.raises(InputError, match=r"a\.csv, row 3: \(0\.46, 0\.1\) is outside"):
            each.locate([[0.7, 0], [0.46, 0.1]], lambda index: f"a.csv, row {index + 2}")


def test_a_straight_side_tolerates_only_rounding():
    box = Domain.box([[0, 1], [0, 1]]).mesh(4)
    x, y = box.points.T
    gable = replace(box, points=np.column_stack([x, y * (1.1 - 0.2 * abs(x - 0.5))]))
    assert moved(gable, [[1 + 1e-7, 0.3]]) == pytest.approx(np.array([[1, 0.3]]))
    for point in ([1.001, 0.3], [0.4, 1.081]):
        with pytest.raises(InputError, match="outside"):
            gable.locate([point])


def test_without_strictness_any_point_goes_to_the_nearest(rng):
    x = rng.normal(size=(2000, 3)) * 2
    mesh = Domain.box([[0, 1]] * 3).mesh(3)
    assert moved(mesh, x, strict=False) == pytest.approx(np.clip(x, 0, 1), abs=1e-7)


def test_points_of_a_sphere_are_snapped_to_its_facets(rng):
    ball = Domain.shape("ball").mesh(4, order=3)
    hull = ConvexHull(ball.points[np.unique(ball.vertices)])
    mesh, x = Mesh(hull.points, hull.simplices, 2), directions(rng, 1000, 3)
    gaps = x - moved(mesh, x)
    # The nearest point of a convex body has the whole body behind it.
    assert ((gaps @ hull.points.T).max(axis=1) < (gaps * (x - gaps)).sum(axis=1) + 1e-12).all()
    with pytest.raises(InputError, match="outside"):
        mesh.locate([[0, 0, 0.5]])


def test_points_wrap_along_periodic_axes_only(rng):
    mesh = Domain.box([[1, 3], [0, 1]], periodic=[True, False]).mesh(6)
    x = rng.random((300, 2)) * [2, 1] + [1, 0]
    shifts = rng.integers(-5, 5, size=(300, 1)) * [2, 0]
    assert moved(mesh, x + shifts) == pytest.approx(x)
    with pytest.raises(InputError, match="outside"):
        mesh.locate([[2, 1.5]])


def test_points_wrap_across_wavy_seams(rng):
    box = Domain.box([[0, 1], [0, 1]], periodic=True).mesh(8)
    mesh = replace(box, points=box.points + 0.1 * np.sin(2 * np.pi * box.points[:, ::-1]))
    x = rng.normal(size=(500, 2)) * 3
    shifts = moved(mesh, x) - x
    assert shifts == pytest.approx(np.rint(shifts), abs=1e-9)


def test_extra_coordinates_must_be_zero():
    mesh = Domain.box([[0, 1], [0, 1]]).mesh(2)
    assert moved(mesh, [[0.2, 0.3, 0]]) == pytest.approx(np.array([[0.2, 0.3]]))
    assert mesh.locate(np.empty((0, 2)))[1].shape == (0, 2)
    for points, cause in [
        ([[0.2, 0.3, 0.1]], "3 coordinate"),
        ([[0.2]], "1 coordinate"),
        ([[0.2, np.nan]], "not a finite"),
        ([[1e300, 0]], "outside"),
        ([["a", "b"]], "numbers"),
    ]:
        with pytest.raises(InputError, match=cause):
            mesh.locate(points)
