import meshio
import numpy as np
import pytest
from dolfinx import io
from dolfinx import mesh as meshes
from mpi4py import MPI

from fempde.domain.domain import Domain
from fempde.errors import InputError

POINTS = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [2, 0, 0]], dtype=float)


@pytest.mark.parametrize("encoding", ["ASCII", "HDF5"])
@pytest.mark.parametrize("kind", ["tetrahedron", "hexahedron"])
def test_xdmf_from_dolfinx_keeps_its_facet_tags(tmp_path, encoding, kind, exterior_measure):
    own = meshes.create_box(MPI.COMM_SELF, [[0, 0, 0], [1, 2, 3]], [2, 2, 2], meshes.CellType[kind])
    own.name = "any name"
    left = np.sort(meshes.locate_entities_boundary(own, 2, lambda x: np.isclose(x[0], 0)))
    with io.XDMFFile(own.comm, tmp_path / "a.xdmf", "w", io.XDMFFile.Encoding[encoding]) as file:
        file.write_mesh(own)
        file.write_meshtags(meshes.meshtags(own, 2, left, 4), own.geometry)
    domain = Domain.read(tmp_path / "a.xdmf")
    mesh = domain.mesh()
    assert (mesh.measure, exterior_measure(mesh, mesh.boundaries["4"])) == pytest.approx((6, 6))
    assert len(domain.files) == 1 + (encoding == "HDF5")


@pytest.mark.parametrize("name", ["a.xdmf", "a.vtu"])
def test_mixed_cells_from_meshio_load_with_their_groups(tmp_path, name, exterior_measure):
    cells = [("line", [[0, 1], [1, 4]]), ("quad", [[0, 1, 2, 3]]), ("triangle", [[1, 4, 2]])]
    data = {"gmsh:geometrical": [[1, 2], [1], [1]], "gmsh:physical": [[7, 7], [1], [1]]}
    meshio.write(tmp_path / name, meshio.Mesh(POINTS, cells, cell_data=data))
    mesh = Domain.read(tmp_path / name).mesh()
    assert (mesh.measure, exterior_measure(mesh, mesh.boundaries["7"])) == pytest.approx((1.5, 2))


@pytest.mark.parametrize("name", ["a.xdmf", "a.vtu"])
@pytest.mark.parametrize(
    ("kind", "points", "measure"),
    [
        ("triangle6", "0 0 0, 2 0 0, 0 2 0, 1 -.3 0, 1 1 0, 0 1 0", 2.4),
        ("quad8", "0 0 0, 2 0 0, 2 2 0, 0 2 0, 1 -.3 0, 2 1 0, 1 2 0, 0 1 0", 4.4),
        ("tetra10", "0 0 0, 2 0 0, 0 2 0, 0 0 2, 1 0 0, 1 1 0, 0 1 0, 0 0 1, 1 0 1, 0 1 1", 4 / 3),
        ("wedge", "0 0 0, 1 0 0, 0 1 0, 0 0 2, 1 0 2, 0 1 2", 1),
        ("pyramid", "0 0 0, 1 0 0, 1 1 0, 0 1 0, .5 .5 3", 1),
    ],
)
def test_single_cells_have_their_measure(tmp_path, name, kind, points, measure):
    points = np.array([point.split() for point in points.split(",")], dtype=float)
    meshio.write(tmp_path / name, meshio.Mesh(points, [(kind, [np.arange(len(points))])]))
    assert Domain.read(tmp_path / name).mesh().measure == pytest.approx(measure)


@pytest.mark.parametrize("name", ["annulus", "ball"])
def test_curved_vtu_from_dolfinx_loads(tmp_path, name):
    mesh = Domain.shape(name).mesh(4, order=3)
    with io.VTKFile(MPI.COMM_SELF, tmp_path / "a.pvd", "w") as file:
        file.write_mesh(mesh.to_dolfinx(MPI.COMM_SELF)[0])
    assert Domain.read(next(tmp_path.glob("*.vtu"))).mesh().measure == pytest.approx(mesh.measure)


def test_cells_that_touch_without_sharing_nodes_are_noted(tmp_path):
    cells = [("triangle", [[0, 1, 2], [3, 4, 5]])]
    meshio.write(tmp_path / "a.vtu", meshio.Mesh(POINTS[[0, 1, 2, 0, 2, 3]], cells))
    assert "not connected" in Domain.read(tmp_path / "a.vtu").mesh().notes[0]


def test_damaged_files_are_refused_with_the_cause(tmp_path):
    for name in ("a.xdmf", "a.vtu"):
        meshio.write(tmp_path / name, meshio.Mesh(POINTS, [("triangle", [[0, 1, 9]])]))
        with pytest.raises(InputError, match="cell 1 refers to a node"):
            Domain.read(tmp_path / name)
    (tmp_path / "a.h5").unlink()
    (tmp_path / "a.vtu").write_text((tmp_path / "a.vtu").read_text()[:300])
    for name, cause in [
        ("a.xdmf", "a.h5, which is missing"),
        ("a.vtu", "damaged"),
        ("b.msh", "no such"),
    ]:
        with pytest.raises(InputError, match=cause):
            Domain.read(tmp_path / name)
