"""The commands on problems whose domain is a mesh file."""

import json
from pathlib import Path
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
from cli.launch import FEMPDE, launch
from oracles import SHARED, needs_shared

MESHES = SHARED / "real" / "meshes"

STRIP = """
SetFactory("OpenCASCADE");
Rectangle(1) = {0, 0, 0, 1, 0.5};
Physical Curve("<b>ends</b>") = {2, 4};
Physical Surface("strip") = {1};
Transfinite Curve{1, 3} = 9;
Transfinite Curve{2, 4} = 5;
"""

ON_STRIP = """
[domain]
mesh = "strip.geo"
degree = 4

[equation]
initial = "3 + sin(pi*x)*cos(2*pi*y)"
boundary = { "<b>ends</b>" = 3 }
ambient = 3
horizon = 0.5

[truth]
theta = 0.1
absorption = 1
"""

ON_ANNULUS = f"""
[domain]
mesh = "{MESHES / "skfem_annulus.msh"}"

[equation]
initial = 1
boundary = {{ inter = "1 + sin(3*t)", exter = "1 - 0.5*x*t" }}
horizon = 1

[data]
file = "annulus-simulate/data.csv"

[truth]
theta = 0.1
absorption = "1 + x"

[design]
sensors = 10
times = 20
noise = 0.01
"""


@pytest.fixture
def strip():
    Path("strip.geo").write_text(STRIP)
    Path("strip.toml").write_text(ON_STRIP)


def test_mesh_lists_each_boundary_once_and_counts_the_rest(command, strip):
    assert (
        "<b>ends</b> (1): 8 facets; 16 facets without a name" in command("mesh strip.toml").stdout
    )


@pytest.mark.slow
def test_two_ranks_write_every_frame_of_the_exact_solution(strip):
    done = launch(*FEMPDE, "solve", "strip.toml", "--out=out", ranks=2)
    assert done.returncode == 0, done.stderr
    steps = list(ElementTree.parse("out/solution.pvd").iter("DataSet"))
    assert len(steps) == 21
    for step in steps:
        frame = meshio.read(Path("out", step.get("file")))
        x, y, _ = frame.points.T
        decay = np.exp(-(1 + 0.05 * 5 * np.pi**2) * float(step.get("timestep")))
        exact = 3 + decay * np.sin(np.pi * x) * np.cos(2 * np.pi * y)
        np.testing.assert_allclose(frame.point_data["u"], exact, atol=2e-3)


@needs_shared
@pytest.mark.slow
def test_two_ranks_recover_theta_on_a_public_mesh(command):
    Path("annulus.toml").write_text(ON_ANNULUS)
    assert command("simulate annulus.toml").returncode == 0
    done = launch(*FEMPDE, "fit", "annulus.toml", "--json", ranks=2)
    assert done.returncode == 0, done.stderr
    theta = json.loads(done.stdout)["theta"]
    assert abs(theta["mean"] - 0.1) < 3 * theta["sd"] < 0.01


def test_tags_in_a_second_file_name_boundaries_and_count_as_an_input(command):
    def write_tags(tag):
        cells = [("line", [[0, 1]])]
        meshio.write_points_cells("facets.vtu", points, cells, cell_data={"tags": [[tag]]})

    points = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    meshio.write_points_cells("cells.vtu", points, [("triangle", [[0, 1, 2], [0, 2, 3]])])
    text = '[domain]\nmesh = "cells.vtu"\ntags = "facets.vtu"\n[equation]\ninitial = 1'
    Path("p.toml").write_text(text)
    write_tags(7)
    assert json.loads(command("mesh p.toml --json").stdout)["boundaries"]["7"] == 1
    write_tags(8)
    assert "facets.vtu changed" in command("mesh p.toml").stderr
