from math import factorial
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
from output import made_up

from fempde.bayes.links import Softplus
from fempde.domain.simplex import edge_vectors, volume_factor
from fempde.errors import InputError
from fempde.inputs.observations import Points
from fempde.pde.space import Space
from fempde.report.layout import Layout
from fempde.report.views import view
from fempde.results.absorption import AbsorptionPosterior
from fempde.results.frames import Frames
from fempde.results.paraview import write_fields
from fempde.results.solve import SolveResult


def measures(points, simplices):
    return volume_factor(edge_vectors(points[simplices])) / factorial(simplices.shape[1] - 1)


def written(tmp_path, mesh, degree, rule):
    space = Space(mesh, degree)
    write_fields(tmp_path / "f.vtu", Layout.of(space), {"f": rule(space.nodes)})
    return meshio.read(tmp_path / "f.vtu")


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_paraview_gets_a_polynomial_exactly_on_cells_that_fill_the_box(tmp_path, dimension, degree):
    def rule(x):
        return (1 + x @ [1, -2, 3][: x.shape[1]]) ** degree

    grid = written(tmp_path, made_up.box(dimension, 2), degree, rule)
    assert len(grid.points) == (2 * degree + 1) ** dimension
    assert grid.point_data["f"] == pytest.approx(rule(grid.points), abs=1e-10)
    signed = np.linalg.det(edge_vectors(grid.points[grid.cells[0].data, :dimension]))
    assert signed == pytest.approx((2 * degree) ** -dimension)


def test_no_cell_of_a_torus_stretches_across_the_seam(tmp_path):
    grid = written(tmp_path, made_up.box(2, 4, True), 3, lambda x: np.sin(2 * np.pi * x[:, 0]))
    assert np.ptp(grid.points[grid.cells[0].data], axis=1) == pytest.approx(
        np.tile([1 / 12, 1 / 12, 0], (288, 1))
    )
    assert grid.point_data["f"] == pytest.approx(np.sin(2 * np.pi * grid.points[:, 0]), abs=0.01)


def test_curved_cells_stay_on_their_surface_under_linear_elements(tmp_path):
    grid = written(tmp_path, made_up.MESHES["tube"](), 1, lambda x: x[:, 2])
    assert np.hypot(*grid.points.T[:2]) == pytest.approx(1)
    assert measures(grid.points, grid.cells[0].data).sum() == pytest.approx(10, rel=0.005)


@pytest.mark.parametrize("cells", [2, 5])  # with five, the cuts pass through vertices
def test_slices_cover_four_cross_sections_of_a_cube(cells):
    space = Space(made_up.box(3, cells), 2)
    pieces = view(space.mesh, 2).pieces
    assert measures(pieces.points, pieces.simplices).sum() == pytest.approx(4)
    assert np.unique(pieces.points[:, 2].round(9)) == pytest.approx([0.2, 0.4, 0.6, 0.8])
    values = Layout.of(space).evaluate(space.nodes[:, 0] * space.nodes[:, 2], pieces)
    assert values == pytest.approx(pieces.points[:, 0] * pieces.points[:, 2])


def test_a_solution_is_a_series_and_a_table_in_the_order_asked(tmp_path):
    space, times = Space(made_up.box(1, 3), 2), np.array([0, 1 / 3])
    table = Points(np.array([0.3, 0.1]), np.array([[0.9], [0.2]]), "at.csv", np.arange(2))
    fields, values = np.outer(1 + times, space.nodes[:, 0]), np.array([np.pi, 1 / 7])
    frames = Frames(space, fields)
    SolveResult(seconds=0, times=times, frames=frames, table=table, values=values).save(tmp_path)
    steps = list(ElementTree.parse(tmp_path / "solution.pvd").iter("DataSet"))
    assert [float(step.get("timestep")) for step in steps] == [0, 1 / 3]
    last = meshio.read(tmp_path / steps[-1].get("file"))
    assert last.point_data["u"] == pytest.approx(4 / 3 * last.points[:, 0])
    rows = np.loadtxt(tmp_path / "solution.csv", delimiter=",", skiprows=1)
    assert rows.tolist() == [[0.3, 0.9, np.pi], [0.1, 0.2, 1 / 7]]


@pytest.mark.parametrize("spread", [1e-9, 1.0])
def test_the_summaries_of_f_are_those_of_its_draws(spread):
    posterior = made_up.fit(made_up.box(1, 4), draws=250).absorption
    noise = np.random.default_rng(2).normal(size=posterior.coefficients.shape)
    posterior.coefficients[:] = 0.3 + spread * noise
    draws = posterior.draws(posterior.space.nodes)
    sd = draws.std(axis=0)
    assert (abs(posterior.mean.x.array - draws.mean(axis=0)) < 0.01 * sd).all()
    assert posterior.sd.x.array / sd == pytest.approx(1, abs=0.02)
    for edge, exact in zip(posterior.band(0.9), np.quantile(draws, [0.05, 0.95], axis=0)):
        assert (abs(edge.x.array - exact) < 0.05 * sd).all()


@pytest.mark.parametrize("name", ["line", "tube"])
def test_functionals_of_f_are_those_of_each_draw(name):
    """Each draw is f = a + b s, where s runs along the line to 1, or along the tube to 2."""
    mesh = made_up.MESHES[name]()
    space, top = Space(mesh, 2), mesh.bounds[-1, 1]
    a, b = coefficients = np.random.default_rng(0).uniform(40, 50, (2, 2, 5))
    basis = np.array([np.ones(space.size), space.nodes[:, -1]])
    f = AbsorptionPosterior(space, basis, np.moveaxis(coefficients, 0, -1), Softplus(0, 1), True)
    lower = f"{'x' if name == 'line' else 'z'} < {0.37 * top}"
    assert f.mean_over().samples == pytest.approx(a + b * top / 2)
    assert f.mean_over(lower).samples == pytest.approx(a + b * 0.185 * top, rel=2e-3)
    assert f.at(space.nodes[3]).samples == pytest.approx(a + b * space.nodes[3, -1])
    assert f.functional(np.ptp).samples == pytest.approx(b * top)
    with pytest.raises(InputError, match="No part of the domain"):
        f.mean_over("x > 9")
