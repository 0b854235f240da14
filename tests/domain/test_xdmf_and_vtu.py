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


def test_a_slit_must_have_a_name(tmp_path):
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0], [1, 0, 0]], float)
    cells = [("triangle", [[0, 1, 2], [0, 2, 3], [0, 3, 4], [0, 4, 5]])]
    meshio.write(tmp_path / "a.vtu", meshio.Mesh(points, cells))
    with pytest.raises(InputError, match=r"near \(0.5, 0\) without sharing"):
        Domain.read(tmp_path / "a.vtu")
    cells.append(("line", [[0, 1], [0, 5]]))
    meshio.write(tmp_path / "a.vtu", meshio.Mesh(points, cells, cell_data={"t": [[1] * 4, [2, 2]]}))
    assert "slit" in Domain.read(tmp_path / "a.vtu").mesh().notes[0]


@pytest.mark.parametrize("suffix", ["xdmf", "vtu"])
def test_tags_may_be_in_a_second_file_with_its_own_points(tmp_path, suffix, facet_corners):
    path, tags = tmp_path / f"mesh.{suffix}", tmp_path / f"facets.{suffix}"
    meshio.write(path, meshio.Mesh(POINTS, [("triangle", [[0, 1, 2], [0, 2, 3]])]))
    line = {"cells": [("line", [[0, 1]])], "cell_data": {"name_to_read": [[6]]}}
    meshio.write(tags, meshio.Mesh(POINTS[[3, 2]], **line))
    domain = Domain.read(path, tags=tags)
    assert facet_corners(domain.mesh(), domain.mesh().boundaries["6"]).tolist() == [
        [[1, 1], [0, 1]]
    ]
    assert tags in domain.files
    meshio.write(tags, meshio.Mesh(POINTS[[3, 2]] + 0.5, **line))
    with pytest.raises(InputError, match=r"facets.*not those of"):
        Domain.read(path, tags=tags)


def test_legacy_xdmf_refers_to_its_geometry(tmp_path):
    def grid(kind, count, nodes, geometry, tags):
        return f"""<Grid><Topology TopologyType="{kind}" NodesPerElement="{count}">
            <DataItem>{nodes}</DataItem></Topology>{geometry}
            <Attribute Name="f" Center="Cell"><DataItem>{tags}</DataItem></Attribute></Grid>"""

    points = '<Geometry GeometryType="XY"><DataItem>0 0 1 0 1 1 0 1</DataItem></Geometry>'
    reference = '<Geometry Reference="XML">/Xdmf/Domain/Grid/Geometry</Geometry>'
    grids = [
        grid("Triangle", 3, "0 1 2 0 2 3", points, "0.5 0.5"),
        grid("PolyLine", 2, "0 1 0 2", reference, f"3 {2**64 - 1}"),
        grid("Triangle", 3, "3 2 0", reference, "9"),
    ]
    (tmp_path / "a.xdmf").write_text(f"<Xdmf><Domain>{''.join(grids)}</Domain></Xdmf>")
    mesh = Domain.read(tmp_path / "a.xdmf").mesh()
    assert (list(mesh.boundaries), mesh.regions["9"].tolist(), mesh.notes) == (["3"], [1], ())


@pytest.mark.parametrize(("code", "dimension"), [(8, 2), (11, 3)], ids=["pixel", "voxel"])
def test_bricks_of_vtk_load(tmp_path, code, dimension):
    count = 2**dimension
    points = np.indices((2, 2, 2)).reshape(3, -1)[::-1].T[:count] * [2.0, 3, 1]

    def array(name, kind, values, more=""):
        text = " ".join(map(str, np.ravel(values)))
        return f'<DataArray type="{kind}" Name="{name}" format="ascii" {more}>{text}</DataArray>'

    (tmp_path / "a.vtu").write_text(f"""<VTKFile type="UnstructuredGrid" version="0.1">
        <UnstructuredGrid><Piece NumberOfPoints="{count}" NumberOfCells="1">
        <Points>{array("Points", "Float64", points, 'NumberOfComponents="3"')}</Points>
        <Cells>{array("connectivity", "Int64", range(count))}{array("offsets", "Int64", count)}
        {array("types", "UInt8", code)}</Cells></Piece></UnstructuredGrid></VTKFile>""")
    assert Domain.read(tmp_path / "a.vtu").mesh().measure == pytest.approx(6)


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
