import signal
from pathlib import Path

import gmsh
import numpy as np
import pytest

from fempde.domain.domain import Domain
from fempde.errors import InputError

SQUARE = ["1 0 0 0", "2 1 0 0", "3 1 1 0", "4 0 1 0"]
TRIANGLES = ["2 2 1 1 1 2 3", "2 2 1 1 1 3 4"]
PUBLIC = Path(__file__).parents[3] / "shared" / "real" / "meshes"


def msh(folder, nodes, elements, more=""):
    numbered = [f"{number} {element}" for number, element in enumerate(elements, 1)]
    lines = ["$MeshFormat", "2.2 0 8", "$EndMeshFormat", "$Nodes", str(len(nodes)), *nodes]
    lines += ["$EndNodes", "$Elements", str(len(elements)), *numbered, "$EndElements", more]
    (folder / "a.msh").write_text("\n".join(lines))
    return folder / "a.msh"


@pytest.fixture
def saved(tmp_path):
    """Meshes a script in this process's own gmsh, and reads the file that it saves."""
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    gmsh.option.setNumber("General.Terminal", 0)

    def read(script):
        (tmp_path / "a.geo").write_text(f'SetFactory("OpenCASCADE");\n{script}\n')
        gmsh.open(str(tmp_path / "a.geo"))
        gmsh.model.mesh.generate()
        gmsh.write(str(tmp_path / "a.msh"))
        return Domain.read(tmp_path / "a.msh").mesh()

    yield read
    gmsh.finalize()


@pytest.mark.parametrize(("version", "binary"), [(2.2, 0), (2.2, 1), (4.1, 0), (4.1, 1)])
def test_a_curved_periodic_mesh_loads_in_each_format(saved, version, binary):
    mesh = saved(f"""
        Rectangle(1) = {{0, 0, 0, 2, 1}}; Disk(2) = {{1, 0.5, 0, 0.25}};
        BooleanDifference(3) = {{Surface{{1}}; Delete;}}{{Surface{{2}}; Delete;}};
        Periodic Curve{{3}} = {{2}} Translate{{2, 0, 0}};
        Periodic Curve{{4}} = {{1}} Translate{{0, 1, 0}};
        Physical Surface(1) = {{3}}; Physical Curve("hole", 7) = {{5}}; Physical Curve(8) = {{1:4}};
        Mesh.ElementOrder = 3; Mesh.MshFileVersion = {version}; Mesh.Binary = {binary};""")
    assert mesh.points.shape[1] == 2
    assert mesh.measure == pytest.approx(2 - np.pi / 16, rel=1e-4)
    for each in (mesh, mesh.refined()):
        assert np.array_equal(each.boundaries["hole"], each.boundaries["7"])
        assert len(each.boundaries["hole"]) == len(each.exterior)
        edges = (3 * len(each.cells) + len(each.exterior)) // 2
        assert each.vertex_count - edges + len(each.cells) == -1  # a torus with one hole
        shifts = (each.points - each.points[each.joined]) / [2, 1]
        assert shifts == pytest.approx(np.rint(shifts), abs=1e-9)
    assert mesh.map_each(*mesh.locate([[4.1, -0.8]]))[0][0] == pytest.approx([0.1, 0.2])


def test_a_surface_saved_whole_stays_in_space_and_gmsh_is_left_alone(saved, capfd):
    handler = signal.getsignal(signal.SIGINT)
    mesh = saved("""
        Sphere(1) = {0, 0, 0, 1}; Delete{Volume{1};} Physical Curve(3) = {2};
        Mesh.SaveAll = 1; Mesh.ElementOrder = 2; Mesh.RecombineAll = 1;""")
    assert (mesh.dimension, mesh.points.shape[1], len(mesh.exterior)) == (2, 3, 0)
    assert mesh.measure == pytest.approx(4 * np.pi, rel=1e-3)
    assert gmsh.model.getEntities(2) == [(2, 1)]
    assert signal.getsignal(signal.SIGINT) is handler
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("order", [1, 2])
def test_bricks_prisms_pyramids_and_tetrahedra_fit_together(saved, order, exterior_measure):
    mesh = saved(f"""
        SetFactory("Built-in"); Point(1) = {{0, 0, 0}};
        Extrude{{0, 1, 0}}{{Point{{1}}; Layers{{2}};}}
        quads[] = Extrude{{1, 0, 0}}{{Curve{{1}}; Layers{{2}}; Recombine;}};
        triangles[] = Extrude{{1, 0, 0}}{{Curve{{quads[0]}};}};
        base[] = {{quads[1], triangles[1]}};
        lower[] = Extrude{{0, 0, 1}}{{Surface{{base[]}}; Layers{{2}}; Recombine;}};
        Extrude{{0, 0, 1}}{{Surface{{lower[0], lower[6]}};}}
        Physical Volume(1) = Volume{{:}}; Physical Surface("floor") = {{base[]}};
        Mesh.MeshSizeMin = 0.4; Mesh.ElementOrder = {order};""")
    assert "hexahedron and prism and pyramid" in mesh.notes[0]
    assert (mesh.measure, exterior_measure(mesh)) == pytest.approx((4, 16))
    assert exterior_measure(mesh, mesh.boundaries["floor"]) == pytest.approx(2)


def test_a_transfinite_cube_is_periodic_across_its_faces_too(saved):
    mesh = saved("""
        Box(1) = {0, 0, 0, 1, 1, 1};
        Periodic Surface{2} = {1} Translate{1, 0, 0};
        Periodic Surface{4} = {3} Translate{0, 1, 0};
        Periodic Surface{6} = {5} Translate{0, 0, 1};
        Transfinite Curve{:} = 4; Transfinite Surface{:}; Transfinite Volume{:};
        Recombine Surface{:}; Mesh.ElementOrder = 2; Mesh.SecondOrderIncomplete = 1;""")
    assert (mesh.vertex_count, len(mesh.exterior), mesh.measure) == (27, 0, pytest.approx(1))


@pytest.mark.parametrize("cells", [1, 2])
@pytest.mark.parametrize("dimension", [2, 3])
def test_a_coarse_periodic_mesh_is_refined_until_it_can_be_joined(saved, dimension, cells):
    square = """Rectangle(1) = {0, 0, 0, 1, 1}; Physical Surface("all") = {1};
        Periodic Curve{2} = {4} Translate{1, 0, 0};
        Physical Curve("wall") = {1, 3}; Physical Curve("seam") = {2};"""
    cube = """Box(1) = {0, 0, 0, 1, 1, 1}; Physical Volume("all") = {1};
        Periodic Surface{2} = {1} Translate{1, 0, 0}; Periodic Surface{4} = {3} Translate{0, 1, 0};
        Physical Surface("wall") = {5, 6}; Physical Surface("seam") = {1:4};
        Transfinite Volume{:}; Recombine Surface{:};"""
    mesh = saved(f"""{square if dimension == 2 else cube}
        Transfinite Curve{{:}} = {cells + 1}; Transfinite Surface{{:}};
        Mesh.SaveAll = 1; Mesh.ScalingFactor = 2;""")
    assert (mesh.measure, mesh.vertex_count) == (
        pytest.approx(2**dimension),
        5 * 4 ** (dimension - 1),
    )
    assert list(mesh.distinct_boundaries) == ["wall (2)"]
    assert len(mesh.boundaries["wall"]) == len(mesh.exterior) == (8 if dimension == 2 else 64)
    assert len(mesh.regions["all"]) == len(mesh.cells)


def test_a_ring_of_two_cells_is_refined(tmp_path):
    nodes, cells = ["1 0 0 0", "2 1 0 0", "3 2 0 0"], ["1 2 0 1 1 2", "1 2 0 1 2 3"]
    seam = "$Periodic\n1\n0 2 1\n1\n3 1\n$EndPeriodic\n"
    mesh = Domain.read(msh(tmp_path, nodes, cells, seam)).mesh()
    assert (mesh.vertex_count, len(mesh.exterior), mesh.measure) == (4, 0, pytest.approx(2))


def test_fields_in_a_mesh_file_are_ignored(tmp_path):
    field = '$ElementData\n1\n"f"\n1\n0.0\n3\n0\n1\n1\n1 np.int64(3)\n$EndElementData\n'
    assert Domain.read(msh(tmp_path, SQUARE, TRIANGLES, field)).mesh().measure == pytest.approx(1)


def test_an_untidy_file_gives_the_clean_mesh(tmp_path, exterior_measure):
    nodes = [*SQUARE, "20 2 0 0", "21 1.2 0.2 0", "30 9 9 9", "31 nan 0 0"]
    cells = [*TRIANGLES, "2 2 2 1 1 2 3", "3 2 1 1 2 20 21 3"]  # one twice; one with a dent
    lines = ["1 2 5 1 1 2", "1 2 6 1 3 4", "1 2 6 1 4 1", "1 2 8 1 1 3", "1 2 9 1 4 30"]
    mesh = Domain.read(msh(tmp_path, nodes, lines + cells)).mesh()
    assert (len(mesh.cells), mesh.points.shape, mesh.measure) == (4, (6, 2), pytest.approx(1.2))
    lengths = {name: exterior_measure(mesh, facets) for name, facets in mesh.boundaries.items()}
    assert lengths == pytest.approx({"5": 1, "6": 2})
    assert [note[:23] for note in mesh.notes[1:]] == [f"The group {n} was ignored" for n in (8, 9)]


@pytest.mark.parametrize(
    ("nodes", "elements", "more", "cause"),
    [
        ([*SQUARE[:3], "4 2 2 0"], TRIANGLES, "", "cell 2, near .* no area"),
        ([*SQUARE[:3], "4 nan 1 0"], TRIANGLES, "", "cell 2 has a node at .nan"),
        (SQUARE[:3], TRIANGLES, "", "(element|cell) 2 refers to (a )?node"),
        (SQUARE, ["15 2 1 1 1"], "", "no cells"),
    ],
)
def test_a_faulty_mesh_is_refused(tmp_path, nodes, elements, more, cause):
    with pytest.raises(InputError, match=rf"a\.msh: .*{cause}"):
        Domain.read(msh(tmp_path, nodes, elements, more))


def test_a_huge_or_cut_file_is_refused_before_it_is_read(tmp_path):
    path = msh(tmp_path, SQUARE, TRIANGLES)
    whole = path.read_text()
    for text, cause in [
        (whole.replace("$Elements\n2", "$Elements\n900000000"), "limit"),
        (whole[:-20], "ends in the middle"),
        ("", "empty"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            Domain.read(path)


@pytest.mark.parametrize(
    ("name", "dimension", "measure"),
    [
        ("skfem_annulus.msh", 2, 0.7352671),
        ("skfem_beams.msh", 3, 0.12),
        ("skfem_mixedtriquad.msh", 2, 0.3864441),
        ("skfem_quadratic_tri.msh", 2, 0.7853891),
        ("petsc_square_quad.msh", 2, 0.1),
        ("petsc_surfacesphere_bin.msh", 2, 12.35276),
        ("firedrake_p2d_xy.msh", 2, 0.3),
        ("dolfinx_cooks_tri_mesh.xdmf", 2, 1440),
        ("vtuinterface_line_1_time_dep_dirichlet.vtu", 1, 1),
    ],
)
@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public meshes are not here")
def test_public_meshes_have_their_known_measure(name, dimension, measure):
    mesh = Domain.read(PUBLIC / name).mesh()
    assert (mesh.dimension, mesh.measure) == (dimension, pytest.approx(measure, rel=1e-6))
    if name.startswith("firedrake"):
        assert (mesh.vertex_count, len(mesh.exterior)) == (147, 0)
