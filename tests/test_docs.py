import re
from pathlib import Path

import arviz
import numpy as np
import pytest
from dolfinx import mesh
from mpi4py import MPI

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_examples(page, **given):
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), given)
    return given


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", h).lower().replace(" ", "-") for h in headings
            ]


def test_the_readme_example_finds_its_theta(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_examples("README.md")["result"]
    assert result.trusted
    assert abs(result.theta.mean - 0.2) < 4 * result.theta.sd
    assert (tmp_path / "report.html").exists()


def test_the_api_examples_run_and_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_examples("docs/api.md")
    assert names["result"].theta.sd == pytest.approx(names["judged"].predicted_sd, rel=0.3)
    for name in "D", "h":
        own = np.array([draw[name] for draw in names["draws"]])
        fitted, ess = names["together"].parameters[name], names["together"].ess
        error = np.sqrt(1 / min(arviz.ess(own[None]), len(own)) + 1 / ess)
        assert abs(own.mean() - fitted.mean) < 4 * error * fitted.sd
        assert own.std() == pytest.approx(fitted.sd, rel=4 * error / np.sqrt(2))
    given = {name: names[name] for name in ("fempde", "problem", "readings", "prior")}
    assert run_examples("docs/batch.md", **given)["result"].ess >= 1000


def test_the_mesh_examples_make_the_domains_that_they_describe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("plate.geo").write_text(blocks("docs/meshes.md", "geo")[0])
    square = mesh.create_unit_square(MPI.COMM_SELF, 3, 3)
    left = mesh.locate_entities_boundary(square, 1, lambda x: x[0] < 1e-9)
    tags = mesh.meshtags(square, 1, left, 7)
    names = run_examples("docs/meshes.md", mesh=square, facet_tags=tags)
    areas = [names[name].mesh().measure for name in ("strip", "disk", "part", "own")]
    assert areas == pytest.approx([2, np.pi, 2 - 0.04 * np.pi, 1], rel=1e-3)
    assert list(names["part"].mesh().distinct_boundaries) == ["heater (1)", "cold end (2)"]
    assert len(names["own"].mesh().boundaries["7"]) == 3


@pytest.mark.slow
def test_the_stochastic_example_finds_its_diffusivity():
    names = run_examples("docs/stochastic.md")
    for low, high in names["augmented"], names["credible"]:
        assert abs((low + high) / 2 - 0.1) < high - low < 0.02
