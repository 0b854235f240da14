"""The `fempde spde` commands, from problem file to summary."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from spde.paths import filmed, spectral_path

from fempde.cli.demo_list import DEMOS
from fempde.cli.main import execute

LINEAR = """
[domain]
box = [0, 1]
[equation]
diffusivity = 0.1
sigma = 1
horizon = 0.25
[measure]
delta = 0.1
locations = 4
"""


@pytest.fixture
def spde(tmp_path, monkeypatch, capsys):
    """Runs a command on the text of a problem, and gives its status and its summary or error."""
    monkeypatch.chdir(tmp_path)

    def run(words, problem=None):
        if problem is not None:
            Path("p.toml").write_text(problem)
        status = execute([*words.split(), "--json"])
        printed = capsys.readouterr()
        return status, json.loads(printed.out) if printed.out else printed.err

    return run


def test_information_gives_the_constants_of_one_formula_after_another(spde):
    status, summary = spde("spde information --kernel (1-x^2)^4*(11*x^2-1)")
    found = [summary[f"variance_{name}"] for name in ("augmented", "efficient", "proxy")]
    assert (status, found) == (0, pytest.approx([0.066667, 0.12174, 0.15030], rel=2e-4))
    status, summary = spde("spde information --kernel (1-x^2)^6")
    assert (status, summary["variance_proxy"]) == (0, None)


def test_a_simulated_path_read_back_as_data_gives_the_same_estimates(spde):
    problem = LINEAR.replace("[0, 1]", "[0, 1]\ncells = 200\ndegree = 1") + "[scheme]\ndt = 5e-4\n"
    assert spde("spde simulate p.toml --snapshots 1000 --out made", problem)[0] == 0
    series = pd.read_csv("made/measurements.csv")
    x, laplacian = (series.filter(regex=f"^{name}_").to_numpy() for name in ("X", "XL"))
    middle = (laplacian[1:] + laplacian[:-1]) / 2
    direct = (laplacian[:-1] * (x[1:] - x[:-1])).sum() / (5e-4 * (laplacian[:-1] * middle).sum())
    data = '[data]\nfile = "made/path.csv"\nnoise = 0\nexposure = 0\n[measure]\ndelta = 0.1\n'
    data += "locations = [0.125, 0.375, 0.625, 0.875]\n[equation]\nreaction = 0"
    status, summary = spde("spde diffusivity p.toml --out fit", data)
    found = summary["estimators"]["augmented"]
    assert status == 0
    assert found["value"] == pytest.approx(direct, abs=0.3 * found["sd"])
    assert abs(found["value"] - 0.1) < 3 * found["sd"]
    assert Path("fit/report.html").read_text().count("<img") == 3


def test_a_pinned_mesh_that_is_too_coarse_is_doubted(spde):
    problem = LINEAR.replace("[0, 1]", "[0, 1]\ncells = 30\ndegree = 1")
    status, summary = spde("spde diffusivity p.toml", problem)
    assert status == 3
    assert "augmented" in summary["estimators"]
    assert "efficient" not in summary["estimators"]
    assert "too coarse for the efficient estimator" in " ".join(summary["doubts"])


def test_a_record_that_is_mostly_its_start_is_doubted(spde):
    problem = LINEAR.replace("horizon = 0.25", "horizon = 0.04\ninitial = 0")
    assert "not stationary" in " ".join(spde("spde diffusivity p.toml", problem)[1]["doubts"])


def test_a_simulated_reaction_is_allowed_for(spde):
    problem = LINEAR.replace("sigma = 1", 'sigma = 1\nreaction = "-200*u"\ninitial = 0')
    status, summary = spde("spde diffusivity p.toml", problem.replace("0.25", "2"))
    assert status == 0
    for found in summary["estimators"].values():
        assert abs(found["value"] - 0.1) < 3 * found["sd"] < 0.04


def test_a_file_states_what_is_known_of_a_record_and_asks_for_functionals(spde):
    rng = np.random.default_rng(0)
    path = spectral_path(rng, 0.01, 1, 128, 1e-3, 1500, loss=10)
    np.save("film.npy", filmed(rng, path, 3, 1))
    problem = """
        [data]
        file = "film.npy"
        axes = "tx"
        pixel_size = 0.0078125
        frame_interval = 0.003
        noise = 0
        exposure = 0.003
        [equation]
        reaction = "-10*u"
        [measure]
        delta = 0.08
        locations = 6
        [functionals]
        ranges = [[0, 1]]
    """
    status, summary = spde("spde diffusivity p.toml --out D", problem)
    assert (status, summary["fitted"]) == (0, {})
    assert abs(summary["D"]["value"] - 0.01) < 3 * summary["D"]["sd"]
    status, summary = spde("spde reaction p.toml --out f")
    assert status == 0
    for found, truth in zip([summary["D"], *summary["functionals"]], [0.01, -5, -10], strict=True):
        assert abs(found["value"] - truth) < 3 * found["sd"]


@pytest.mark.parametrize(
    ("command", "old", "new", "message"),
    [
        ("simulate", "diffusivity", "theta", "p.toml, [equation]: write diffusivity in place"),
        ("simulate", "sigma = 1", "", "p.toml: [equation] needs sigma"),
        ("simulate", "delta", "detla", "p.toml, [measure]: unknown key 'detla'. Did you mean"),
        ("simulate", "sigma = 1", 'sigma = 1\nreaction = "x"', "p.toml, [equation] reaction: at"),
        ("simulate", "= 4", '= 4\nkernel = "1 - x^2"', "p.toml, [measure] kernel: '1 - x^2' is"),
        ("diffusivity", "= 4", "= [0.3, 0.4]", "p.toml: the kernels of location 1"),
        (
            "diffusivity",
            "= 4",
            '= 4\nkernel = "P"\nestimators = ["proxy"]',
            "proxy estimator needs",
        ),
        ("diffusivity", "sigma = 1", "sigma = 0", "p.toml: sigma must be a positive"),
        ("diffusivity", "= 4", '= 4\n[data]\nfile = "none.csv"', "p.toml, [data] file: "),
        ("simulate", "0.25", "1e12", "p.toml: the path needs 8e+15 steps"),
        ("simulate", "[0, 1]", "[0, 1]\ncells = 1500000", "unknowns"),
        ("reaction", "[0, 1]", "[[0, 1], [0, 1]]", "p.toml: the reaction can be inferred in 1D"),
    ],
)
def test_a_bad_problem_gets_one_message(spde, command, old, new, message):
    status, printed = spde(f"spde {command} p.toml", LINEAR.replace(old, new))
    assert status == 2
    assert message in printed
    assert [path.name for path in Path().iterdir()] == ["p.toml"]


@pytest.mark.slow
def test_replicates_do_not_depend_on_the_number_of_ranks(spde):
    assert spde("spde diffusivity p.toml --replicates 5 --out one", LINEAR)[0] == 0
    program = Path(sys.executable).with_name("fempde")
    words = ["spde", "diffusivity", "p.toml", "--replicates", "5", "--out", "two"]
    subprocess.run(
        [program.with_name("mpirun"), "-n", "2", program, *words], check=True, timeout=100
    )
    one, two = (pd.read_csv(f"{name}/replicates.csv") for name in ("one", "two"))
    assert one["D"].nunique() == 15
    assert two["D"].to_numpy() == pytest.approx(one["D"].to_numpy(), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", [each.name for each in DEMOS if each.command.startswith("spde")])
def test_each_demo_is_trusted_and_drawn_within_a_minute(spde, name):
    status, summary = spde(f"demo {name} --out out")
    assert (status, summary["doubts"]) == (0, [])
    assert summary["seconds"] < 60
    assert "<img" in Path("out/report.html").read_text()
    if truth := {"spde-diffusivity": 0.1, "spde-plane": 0.1, "spde-meinhardt": 0.04415}.get(name):
        assert abs(summary["D"]["value"] - truth) < 3 * summary["D"]["sd"]
