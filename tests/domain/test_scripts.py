import numpy as np
import pytest

from fempde.domain.domain import Domain
from fempde.errors import InputError

PLATE = 'SetFactory("OpenCASCADE");\nRectangle(1) = {0, 0, 0, 2, 1};\n'


def test_a_script_is_meshed_with_the_files_that_it_includes(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "plate.geo").write_text(PLATE + "Disk(2) = {5, 5, 0, 1};")
    (tmp_path / "a.geo").write_text("""// Save and System are only words here
        Include "parts/plate.geo"; Printf("%g", 2 > 1);
        Physical Surface(1) = {1}; Physical Curve("Return System") = {1};""")
    domain = Domain.read(tmp_path / "a.geo")
    assert domain.mesh().measure == pytest.approx(2)
    assert "Return System" in domain.mesh().boundaries
    assert [path.name for path in domain.files] == ["a.geo", "plate.geo"]


def test_a_script_gives_the_mesh_that_gmsh_would_save_and_saves_nothing(tmp_path):
    script = f"""{PLATE} Disk(2) = {{5, 5, 0, 1}}; Physical Surface(1) = {{1}};
        Mesh.ElementOrder = 2; Mesh.ScalingFactor = 1e-3; Mesh.SaveAll = EVERY;
        Mesh 2; Save "{tmp_path / "plate.msh"}"; Exit;"""
    for every in (0, 1):
        (tmp_path / "a.geo").write_text(script.replace("EVERY", str(every)))
        area = Domain.read(tmp_path / "a.geo").mesh().measure
        assert area == pytest.approx(1e-6 * (2 + every * np.pi), rel=0.002)
    assert [path.name for path in tmp_path.iterdir()] == ["a.geo"]


@pytest.mark.parametrize(
    "other",
    [
        "Rectangle(2) = {2, 0, 0, 1, 1};",
        "Rectangle(2) = {2, 0.123, 0, 1, 0.5};",
        "Disk(2) = {1, 0.5, 0, 0.1};",
    ],
)
def test_parts_that_touch_or_overlap_must_be_fused(tmp_path, other):
    (tmp_path / "a.geo").write_text(PLATE + other)
    with pytest.raises(InputError, match=r"touch or overlap.*BooleanFragments"):
        Domain.read(tmp_path / "a.geo")
    (tmp_path / "a.geo").write_text(PLATE + other + "BooleanFragments{Surface{:}; Delete;}{}")
    assert Domain.read(tmp_path / "a.geo").mesh().notes == ()


def test_parts_with_a_narrow_gap_are_noted(tmp_path):
    (tmp_path / "a.geo").write_text(PLATE + "Rectangle(2) = {2.001, 0, 0, 1, 1};")
    assert "in 2 pieces" in Domain.read(tmp_path / "a.geo").mesh().notes[0]


def test_a_sector_that_repeats_by_rotation_is_joined(tmp_path):
    (tmp_path / "a.geo").write_text("""
        Point(1) = {0, 0, 0}; Point(2) = {1, 0, 0}; Point(3) = {0, 1, 0};
        Line(1) = {1, 2}; Circle(2) = {2, 1, 3}; Line(3) = {1, 3};
        Curve Loop(1) = {1, 2, -3}; Plane Surface(1) = {1};
        Periodic Curve{3} = {1} Rotate{{0, 0, 1}, {0, 0, 0}, Pi / 2};
        Point(4) = {0.1, 0.03, 0}; Point(5) = {0.03, 0.1, 0}; Point{4, 5} In Surface{1};""")
    mesh = Domain.read(tmp_path / "a.geo").mesh()
    cell, facet = mesh.exterior.T
    ends = mesh.points[mesh.cells[cell[:, None], (facet[:, None] + [1, 2]) % 3]]
    assert (ends**2).sum(axis=2) == pytest.approx(1)
    assert mesh.map_each(*mesh.locate([[0.5, 0.2]]))[0][0] == pytest.approx([0.5, 0.2])


@pytest.mark.parametrize(
    "line",
    [
        'System "touch MARK";',
        '/* " */ SystemCall "touch MARK"; // "',
        'Printf("x") >> "MARK";',
        'Printf("x") Save "a.msh"; > "MARK";',
        'General.LogFileName = "MARK";',
        "Field[1] = ExternalProcess;",
        'S2N[StrCat("Sys", "tem")] "touch MARK";',
        """If (0) x = ' EndIf System "touch MARK"; ';""",
        'Include StrCat("b", ".geo");',
        'Merge "b.txt";',
    ],
)
def test_a_script_that_does_more_than_mesh_is_refused(tmp_path, line):
    (tmp_path / "b.txt").write_text("")
    (tmp_path / "b.geo").write_text(PLATE + line.replace("MARK", str(tmp_path / "mark")))
    (tmp_path / "a.geo").write_text('Include "b.geo";')
    with pytest.raises(InputError, match=r"b\.geo, line 3"):
        Domain.read(tmp_path / "a.geo")
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (PLATE + "Disk(2) = {0, 0;", r"a\.geo.*line 3"),
        (PLATE + "Mesh.MeshSizeMax = 1e-5;", "limit"),
        ('Include "a.geo";', "includes itself"),
    ],
)
def test_a_faulty_script_is_refused(tmp_path, script, cause):
    (tmp_path / "a.geo").write_text(script)
    with pytest.raises(InputError, match=cause):
        Domain.read(tmp_path / "a.geo")


def test_no_other_file_is_run_as_a_script(tmp_path):
    script = f'Printf("run") > "{tmp_path / "mark"}";\n'
    for name in ("a.msh", "a.txt", "a.vtu", "a.xdmf", "b.msh.opt"):
        (tmp_path / name).write_text(script)
        with pytest.raises(InputError, match=name):
            Domain.read(tmp_path / name)
    (tmp_path / "b.msh").write_text(
        "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n2\n1 0 0 0\n2 3 0 0\n$EndNodes\n"
        "$Elements\n1\n1 1 0 1 2\n$EndElements\n",
        encoding="utf-8-sig",
        newline="\r\n",
    )
    assert Domain.read(tmp_path / "b.msh").mesh().measure == pytest.approx(3)
    assert not (tmp_path / "mark").exists()
