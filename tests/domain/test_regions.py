import meshio
import numpy as np
import pytest
from dolfinx import io
from dolfinx import mesh as meshes
from mpi4py import MPI

from fempde.domain.domain import Domain
from fempde.errors import InputError
from fempde.results.mesh import MeshResult


def left_of(mesh, x):
    return np.flatnonzero(mesh.points[mesh.vertices].mean(axis=1)[:, 0] < x).tolist()


def test_physical_groups_are_regions_through_splitting_joining_and_refinement(tmp_path):
    (tmp_path / "a.geo").write_text("""SetFactory("OpenCASCADE");
        Rectangle(1) = {0, 0, 0, 1, 1}; Rectangle(2) = {1, 0, 0, 2, 1}; Coherence;
        Periodic Curve{3} = {1} Translate{0, 1, 0}; Recombine Surface{1}; Mesh.MeshSizeMax = 0.25;
        Physical Surface("copper", 4) = {1}; Physical Surface("all", 5) = {1, 2};
        Physical Curve("end", 4) = {4};""")
    mesh = Domain.read(tmp_path / "a.geo").mesh()
    assert mesh.joined is not None
    for each in (mesh, mesh.refined()):
        assert each.regions["copper"].tolist() == each.regions["4"].tolist() == left_of(each, 1)
        assert len(each.regions["all"]) == len(each.cells)
    assert f"copper (4): {len(left_of(mesh, 1))} cells" in str(MeshResult(mesh, "a")._overview())


@pytest.mark.parametrize("kind", ["triangle", "quadrilateral"])
def test_cell_tags_of_dolfinx_are_regions_in_any_order_and_in_xdmf(tmp_path, kind):
    own = meshes.create_unit_square(MPI.COMM_SELF, 4, 3, meshes.CellType[kind])
    cells = np.arange(own.topology.index_map(2).size_local, dtype=np.int32)
    values = np.where(meshes.compute_midpoints(own, 2, cells)[:, 0] < 0.25, 3, 8).astype(np.int32)
    backwards = meshes.meshtags(own, 2, cells[::-1].copy(), values[::-1].copy())
    mesh = Domain.from_dolfinx(own, cell_tags=backwards).mesh()
    assert mesh.regions["3"].tolist() == left_of(mesh, 0.25)
    assert len(mesh.regions["8"]) == 18
    with io.XDMFFile(own.comm, tmp_path / "a.xdmf", "w") as file:
        file.write_mesh(own)
        file.write_meshtags(meshes.meshtags(own, 2, cells, values), own.geometry)
    mesh = Domain.read(tmp_path / "a.xdmf").mesh()
    assert mesh.regions["3"].tolist() == left_of(mesh, 0.25)
    with pytest.raises(InputError, match="another mesh"):
        Domain.from_dolfinx(meshes.create_unit_square(MPI.COMM_SELF, 2, 2), cell_tags=backwards)


def test_a_cell_array_in_vtu_gives_regions(tmp_path):
    box = Domain.box([[0, 1], [0, 1]]).mesh(4)
    tags = np.isin(np.arange(32), left_of(box, 0.5)).astype(int)
    data = {"index": [np.arange(32)], "MaterialIDs": [tags]}
    points = np.pad(box.points, ((0, 0), (0, 1)))
    meshio.write(tmp_path / "a.vtu", meshio.Mesh(points, [("triangle", box.cells)], cell_data=data))
    mesh = Domain.read(tmp_path / "a.vtu").mesh()
    assert (list(mesh.regions), mesh.regions["1"].tolist()) == (["0", "1"], left_of(mesh, 0.5))


def test_a_cut_box_has_its_lines_and_refines_its_thinnest_layer():
    box = Domain.box([[0, 1], [0, 2]], periodic=[False, True])
    cut = box.cut([[0.301, 0.3, 0.1 + 0.2, 0, 7], [1.234]])
    assert cut.cuts == ((0.3, 0.301), (1.234,))
    assert cut.cut([[0.3]]) is cut
    widths = []
    for cells in (12, 48):
        mesh = cut.mesh(cells)
        x, y = map(np.unique, mesh.points.T)
        assert {0, 0.3, 0.301, 1} <= set(x)
        assert 1.234 in y
        assert mesh.measure == pytest.approx(2)
        widths.append([np.diff(x).min(), np.diff(x).max()])
    assert np.divide(*widths) == pytest.approx(4, rel=0.2)
    disk = Domain.shape("disk")
    assert disk.cut([[0.1], []]) is disk
